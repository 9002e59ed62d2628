-- The parts of advise_step.sql for one materialized view, as rows of a name and a text. Its
-- replacement is called by the word `staged` until the swap, and what that replaces by `retired`.
WITH names AS NOT MATERIALIZED (
    SELECT oid, format('%s.%I', relnamespace::regnamespace, relname) AS name,
           relnamespace::regnamespace AS schema,
           quote_ident(relname) AS title, quote_ident(concat_ws('_', base, ${staged:L}, oid)) AS staged,
           quote_ident(concat_ws('_', base, ${retired:L}, oid)) AS retired
    FROM pg_class, LATERAL (SELECT left(relname, max(n)) FROM generate_series(1, 40) n
                            WHERE octet_length(left(relname, n)) <= 40) s (base)),
v AS (
    SELECT c.*, name, schema, title, retired, schema || '.' || staged AS new, relowner::regrole AS owner,
           CASE WHEN ${reverts} THEN 'MATERIALIZED VIEW' ELSE 'TABLE' END AS kind
    FROM pg_class c JOIN names USING (oid) WHERE oid = ${view:L}::oid),
columns AS (SELECT a.* FROM v JOIN pg_attribute a ON attrelid = v.oid AND attnum > 0),
indexes AS (
    SELECT n.*, indisunique, indisclustered, c.reltablespace,
           substr(pg_get_indexdef(n.oid), length(format('CREATE %sINDEX %s ON %s ',
                  CASE WHEN indisunique THEN 'UNIQUE ' END, n.title, v.name)) + 1) AS definition
    FROM v JOIN pg_index ON indrelid = v.oid AND indisvalid JOIN pg_class c ON c.oid = indexrelid
    JOIN names n ON n.oid = c.oid),
statistics AS (
    SELECT s.oid, format('%s.%I', stxnamespace::regnamespace, stxname) AS name, stxowner, stxstattarget
    FROM v JOIN pg_statistic_ext s ON stxrelid = v.oid),

-- Default privileges may have given the replacement what the original does not have.
defaults AS (
    SELECT a.grantee FROM v JOIN pg_default_acl ON (defaclrole, defaclobjtype) = (relowner, 'r')
                                               AND defaclnamespace IN (0, relnamespace),
         aclexplode(defaclacl) a),
is_granted AS (SELECT FROM v WHERE relacl IS NOT NULL OR EXISTS (TABLE defaults)),
grants AS (
    SELECT 0 AS attnum, '' AS list, a.*
    FROM v, is_granted, aclexplode(coalesce(relacl, acldefault('r', relowner))) WITH ORDINALITY a
    UNION ALL
    SELECT attnum, format(' (%I)', attname), a.* FROM columns, aclexplode(attacl) WITH ORDINALITY a),

dependents AS (
    SELECT DISTINCT classid, objid
    FROM v JOIN pg_depend ON (refclassid, refobjid) = ('pg_class'::regclass, v.oid)
    WHERE deptype = 'n'),
repointed (lock, sql) AS (
    -- Giving a view to its own owner locks it alone. LOCK would lock all that it reads.
    SELECT format('ALTER VIEW %s OWNER TO %s', c.oid::regclass, relowner::regrole),
           format(E'CREATE OR REPLACE VIEW %s%s AS\n%s', c.oid::regclass,
                  (SELECT ' WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
                   FROM pg_options_to_table(reloptions)), rtrim(pg_get_viewdef(c.oid), ';'))
    FROM dependents JOIN pg_rewrite r ON (r.tableoid, r.oid) = (classid, objid)
    JOIN pg_class c ON c.oid = ev_class AND relkind = 'v'
    UNION ALL
    SELECT NULL, rtrim(pg_get_functiondef(objid), E'\n') FROM dependents WHERE classid = 'pg_proc'::regclass
    UNION ALL
    SELECT format('LOCK ONLY %s', polrelid::regclass),
           concat(format('ALTER POLICY %I ON %s', polname, polrelid::regclass),
                  ' USING (' || pg_get_expr(polqual, polrelid) || ')',
                  ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
    FROM dependents JOIN pg_policy p ON (p.tableoid, p.oid) = (classid, objid)),

statements (part, rank, number, sql) AS (
    SELECT 'furnish', 1, 0::bigint, format('ALTER %s %s SET TABLESPACE %I', kind, new, spcname)
    FROM v JOIN pg_tablespace t ON t.oid = reltablespace
    UNION ALL
    SELECT 'furnish', 2, 0, format('ALTER %s %s SET (%s)', kind, new,
                                   string_agg(format('%s%I = %L', prefix, option_name, option_value), ', '))
    FROM v, LATERAL (VALUES ('', reloptions),
                            ('toast.', (SELECT reloptions FROM pg_class WHERE oid = v.reltoastrelid)))
                r (prefix, list),
         pg_options_to_table(list)
    GROUP BY kind, new
    UNION ALL
    SELECT 'furnish', 3, attnum, format('ALTER %s %s ALTER %I SET %s', kind, new, attname, setting)
    FROM v, columns JOIN pg_type t ON t.oid = atttypid, unnest(ARRAY[
        'STATISTICS ' || nullif(attstattarget, -1),
        (SELECT '(' || string_agg(o, ', ') || ')' FROM unnest(attoptions) o WHERE o LIKE 'n\_distinct%'),
        'STORAGE ' || CASE nullif(attstorage, typstorage) WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL'
                                                          WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
        'COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END]) setting
    WHERE setting IS NOT NULL
    UNION ALL
    SELECT 'furnish', 4, i.oid::bigint, concat_ws(E';\n',
        format('CREATE %sINDEX %s ON %s %s', CASE WHEN indisunique THEN 'UNIQUE ' END,
               staged, new, definition),
        (SELECT format('ALTER INDEX %s.%s SET TABLESPACE %I', i.schema, staged, spcname) FROM pg_tablespace
         WHERE oid = i.reltablespace),
        CASE WHEN indisclustered THEN format('ALTER %s %s CLUSTER ON %s', kind, new, staged) END,
        format('COMMENT ON INDEX %s.%s IS ', i.schema, staged)
            || quote_literal(obj_description(i.oid, 'pg_class')))
    FROM v, indexes i
    UNION ALL
    SELECT 'furnish', 5, objsubid,
           format('COMMENT ON %s IS %L',
                  coalesce('COLUMN ' || new || '.' || quote_ident(attname), kind || ' ' || new), description)
    FROM v JOIN pg_description ON (classoid, objoid) = ('pg_class'::regclass, v.oid)
    LEFT JOIN columns ON attnum = objsubid
    UNION ALL
    -- A refresh writes as the owner, who therefore keeps every right to a stream table.
    SELECT 'furnish', 6, 0,
           concat(format('REVOKE ALL ON %s FROM %s', new,
                         (SELECT string_agg(coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'), ', ')
                          FROM (TABLE defaults UNION SELECT relowner) d)),
                  CASE WHEN NOT ${reverts} THEN format(E';\nGRANT ALL ON %s TO %s', new, owner) END)
    FROM v, is_granted
    UNION ALL
    SELECT 'furnish', 7 + attnum, min(ordinality),
           format(CASE WHEN grantor = owner THEN '%s' ELSE E'SET ROLE %2$s;\n%1$s;\nSET ROLE %3$s' END,
                  format('GRANT %s ON %s TO %s%s',
                         string_agg(privilege_type || list, ', ' ORDER BY ordinality), new,
                         coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'),
                         CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END),
                  grantor::regrole, owner)
    FROM v, grants WHERE ${reverts} OR grantee <> owner OR attnum > 0 OR is_grantable
    GROUP BY new, owner, attnum, grantor, grantee, is_grantable
    UNION ALL
    SELECT 'swap', 1, oid::bigint,
           format(E'ALTER INDEX IF EXISTS %s RENAME TO %s;\nALTER INDEX %s.%s RENAME TO %s',
                  name, retired, schema, staged, title)
    FROM indexes
    UNION ALL
    SELECT 'swap', 2, oid::bigint, concat_ws(E';\n',
        'DROP STATISTICS IF EXISTS ' || name, pg_get_statisticsobjdef(oid),
        format('ALTER STATISTICS %s OWNER TO %s', name, stxowner::regrole),
        format('ALTER STATISTICS %s SET STATISTICS ', name) || nullif(stxstattarget, -1),
        format('COMMENT ON STATISTICS %s IS ', name)
            || quote_literal(obj_description(oid, 'pg_statistic_ext')))
    FROM statistics
    UNION ALL
    SELECT 'swap', 3, 0, sql FROM repointed)

SELECT part, (SELECT coalesce(string_agg(sql || E';\n', '' ORDER BY rank, number, sql), '') FROM statements s
              WHERE s.part = p.part)
FROM v, unnest(ARRAY['furnish', 'swap']) p (part)
UNION ALL
SELECT p.* FROM v, LATERAL (VALUES
    ('title', title), ('owner', owner::text), ('staged', new),
    ('retired', schema || '.' || retired),
    ('locks', (SELECT string_agg(quote_literal(lock), E',\n        ')
               FROM (SELECT DISTINCT 1, lock FROM repointed
                     UNION ALL SELECT 2, format('ALTER TABLE %s RENAME TO %s', name, retired)
                     ORDER BY 1, 2) l (rank, lock)))) p
