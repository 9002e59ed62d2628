-- What is left to do, a transaction to a row: its phase, its subject, a table whose vacuum is to be
-- stopped first, and its SQL.
WITH ${schemas},
objects AS (
    SELECT nspname, relname AS name,
           format('DROP %s IF EXISTS %s CASCADE',
                  CASE relkind WHEN 'r' THEN 'TABLE' WHEN 'v' THEN 'VIEW' ELSE 'MATERIALIZED VIEW' END,
                  c.oid::regclass) AS sql
    FROM pg_class c JOIN schemas s ON s.oid = relnamespace WHERE is_owner_schema AND relkind IN ('r', 'v', 'm')
    UNION ALL
    SELECT nspname, proname, format('DROP ROUTINE IF EXISTS %s CASCADE', p.oid::regprocedure)
    FROM pg_proc p JOIN schemas s ON s.oid = pronamespace WHERE is_owner_schema)

-- Dropping the view that refreshes lock waits for the one that is running, and keeps out the next.
SELECT 1, relation::text, relation,
       concat(format('DROP VIEW IF EXISTS %I.%I CASCADE; DROP FUNCTION IF EXISTS %1$I.%3$I() CASCADE;',
                     nspname, left(proname, -5) || 'lock', proname),
              (SELECT string_agg(format('DROP INDEX IF EXISTS %s;', indexrelid::regclass), '')
               FROM pg_index
               WHERE indrelid = relation AND NOT indisreplident
                 AND indexrelid NOT IN (SELECT conindid FROM pg_constraint WHERE conrelid = relation)
                 AND (pg_get_expr(indpred, indrelid) = '(''freshet''::text IS NOT NULL)'
                      OR indnatts = 1 AND NOT indisunique AND indpred IS NULL
                         AND pg_get_expr(indexprs, indrelid) LIKE 'hash\_record\_extended(ROW(%), (0)::bigint)')))
FROM triggers WHERE tgname = 'freshet_guard'
UNION ALL
-- Only a table's owner may drop its triggers by name. That locks parents first, as writers do.
SELECT 2, relation::text, CASE WHEN is_own AND relkind <> 'f' THEN relation END,
       string_agg(DISTINCT CASE WHEN is_own THEN format('DROP TRIGGER IF EXISTS %I ON %s', tgname, relation)
                                ELSE format('DROP FUNCTION IF EXISTS %I.%I() CASCADE', nspname, proname)
                           END, ';')
FROM triggers, pg_has_role(relowner, 'USAGE') is_own GROUP BY relation, relkind, is_own
UNION ALL
-- A whole schema at once could take more locks than the server has room for.
SELECT 3, format('the objects of %s in schema %I', prefix, nspname), NULL, string_agg(sql, ';')
FROM objects, substring(name FROM '^([^$#]*)[$#]') prefix WHERE prefix IS NOT NULL GROUP BY nspname, prefix
UNION ALL
SELECT 3, format('large object %s', oid), NULL, format('SELECT pg_catalog.lo_unlink(%s)', oid)
FROM pg_largeobject_metadata WHERE obj_description(oid, 'pg_largeobject') LIKE 'Settings of a stream table: %'
UNION ALL
SELECT CASE WHEN is_owner_schema THEN 4 ELSE 5 END, format('schema %I', nspname), NULL,
       format('DROP SCHEMA IF EXISTS %I CASCADE', nspname)
FROM schemas
ORDER BY 1, 2
