-- The source's log if it has one, or else a name for it; and a row for each wanted column.
WITH known AS (
    SELECT left(proname, -5) AS name FROM pg_depend JOIN pg_proc p ON p.oid = objid
    WHERE (classid, refclassid, refobjid) = ('pg_proc'::regclass, 'pg_class'::regclass, ${source:L}::oid)
      AND pronamespace = quote_ident(${home:L})::regnamespace
      AND proname ~ ('^[^#]*' || ${suffix:L} || '#same$')
      AND freshet.relation_in(${home:L}, left(proname, -5) || '#log') IS NOT NULL
      AND freshet.relation_in(${home:L}, left(proname, -5) || '#chunks') IS NOT NULL
    ORDER BY 1 LIMIT 1)
SELECT coalesce(known.name,
                freshet.free_stem(${home:L}, nspname, relname, ${suffix:L} || '#list') || ${suffix:L}),
       known.name IS NOT NULL AS known,
       EXISTS (SELECT FROM pg_attribute
               WHERE (attrelid, attname) = (freshet.relation_in(${home:L}, known.name || '#log'), 'step'))
           AS has_this_format,
       c.oid::regclass AS source, quote_ident(${home:L})::regnamespace::oid AS home_oid,
       (SELECT ' ' || array_to_string(columns, ' ') || ' ' FROM freshet.logs
        WHERE (home, name, witness) = (${home:L}, known.name, freshet.witness())
          AND pg_get_userbyid(owner) = current_user) AS recorded,
       (SELECT relnatts FROM pg_class
        WHERE oid = freshet.relation_in(${home:L}, known.name || '#log')) AS width,
       (SELECT immediate FROM freshet.logs
        WHERE (home, name, witness) = (${home:L}, known.name, freshet.witness())
          AND pg_get_userbyid(owner) = current_user) AS immediate,
       a.attname, t.*
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace LEFT JOIN known ON true
LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = ANY (ARRAY[${columns}]::name[])
LEFT JOIN freshet.logged_type(a.atttypid, a.atttypmod) t ON true
WHERE c.oid = ${source:L}::oid
