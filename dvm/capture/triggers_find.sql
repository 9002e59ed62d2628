-- The source's log if it has one, or else a name for it; and a row for each wanted column.
-- A log cannot gain a column while a dump holds it, so then the source gets a second one.
-- The column that logs a function has a `mark` at the end of its name.
WITH wanted AS (
    SELECT *, coalesce('_' || md5(function), '') AS mark
    FROM unnest(ARRAY[${columns}]::name[], ARRAY[${functions}]::text[], ARRAY[${types}]::text[])
         WITH ORDINALITY w (column_name, function, type, n)),
known AS (
    SELECT name FROM pg_depend JOIN pg_proc p ON p.oid = objid, left(proname, -5) name, LATERAL (
        SELECT EXISTS (
            SELECT attnum FROM pg_attribute
            WHERE attrelid = ${source:L}::oid AND attname IN (SELECT column_name FROM wanted)
            EXCEPT SELECT refobjsubid FROM pg_depend
            WHERE (classid, objid, refobjid) = (p.tableoid, freshet.function_in(${owner_schema:L}, name || '#columns'),
                                                ${source:L}::oid))
            OR EXISTS (SELECT mark FROM wanted WHERE mark <> ''
                       EXCEPT SELECT substring(attname FROM '_.*') FROM pg_attribute
                       WHERE attrelid = freshet.relation_in(${owner_schema:L}, name || '#log'))) l (lacks_columns)
    WHERE (classid, refclassid, refobjid) = ('pg_proc'::regclass, 'pg_class'::regclass, ${source:L}::oid)
      AND pronamespace = quote_ident(${owner_schema:L})::regnamespace
      AND proname ~ ('^[^#]*' || ${suffix:L} || '#same$')
      AND freshet.relation_in(${owner_schema:L}, name || '#log') IS NOT NULL
      AND freshet.relation_in(${owner_schema:L}, name || '#chunks') IS NOT NULL
      AND NOT (lacks_columns AND freshet.is_being_dumped(${owner_schema:L}, name::name))
    ORDER BY lacks_columns, name LIMIT 1)
SELECT coalesce(known.name,
                freshet.free_prefix(${owner_schema:L}, nspname, relname, ${suffix:L} || '#list',
                                    ARRAY[${taken}]::text[]) || ${suffix:L}),
       known.name IS NOT NULL AS known,
       EXISTS (SELECT FROM pg_attribute
               WHERE (attrelid, attname) = (freshet.relation_in(${owner_schema:L}, known.name || '#log'), 'relation'))
           AS has_this_format,
       c.oid::regclass AS source, quote_ident(${owner_schema:L})::regnamespace::oid AS schema_oid,
       (SELECT ' ' || array_to_string(columns, ' ') || ' ' FROM freshet.logs
        WHERE (owner_schema, name, cluster_id) = (${owner_schema:L}, known.name, freshet.cluster_id())
          AND pg_get_userbyid(owner) = current_user) AS recorded,
       (SELECT relnatts FROM pg_class
        WHERE oid = freshet.relation_in(${owner_schema:L}, known.name || '#log')) AS width,
       (SELECT immediate FROM freshet.logs
        WHERE (owner_schema, name, cluster_id) = (${owner_schema:L}, known.name, freshet.cluster_id())
          AND pg_get_userbyid(owner) = current_user) AS immediate,
       has_table_privilege(c.oid, 'UPDATE, DELETE, TRUNCATE') AS may_lock,
       a.attname, w.mark, t.*
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace LEFT JOIN known ON true
LEFT JOIN wanted w ON true LEFT JOIN pg_attribute a ON (a.attrelid, a.attname) = (c.oid, column_name)
LEFT JOIN freshet.logged_type(coalesce(w.type::regtype, a.atttypid),
                              CASE WHEN w.type IS NULL THEN a.atttypmod ELSE -1 END) t
    ON true
WHERE c.oid = ${source:L}::oid ORDER BY n
