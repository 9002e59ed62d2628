-- The materialized views, each after all that it reads, through any views and SQL functions.
WITH RECURSIVE views AS (
    SELECT c.* FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind = 'm' AND nspname <> 'freshet'
      AND NOT (nspname LIKE 'freshet\_%' AND relname ~ '(^|\$)gate$')),
reads AS MATERIALIZED (
    SELECT DISTINCT coalesce(ev_class, objid) AS reader, refobjid AS source
    FROM pg_depend LEFT JOIN pg_rewrite r ON (r.tableoid, r.oid) = (classid, objid)
    WHERE (ev_type = '1' OR classid = 'pg_proc'::regclass) AND objid >= 16384
      AND refclassid IN ('pg_class'::regclass, 'pg_proc'::regclass) AND refobjid <> coalesce(ev_class, 0)),
reach (view, source, is_near) AS (
    SELECT oid, oid, true FROM views
    UNION
    SELECT view, reads.source, is_near AND (reader = view OR reader NOT IN (SELECT oid FROM views))
    FROM reach JOIN reads ON reader = reach.source)
SELECT v.oid, v.oid::regclass, pg_get_userbyid(relowner),
       (SELECT '(' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')'
        FROM pg_attribute WHERE attrelid = v.oid AND attnum > 0),
       rtrim(pg_get_viewdef(v.oid), ';'), relispopulated,
       (SELECT string_agg(source::text, ' ') FROM reads JOIN views p ON p.oid = source WHERE reader = v.oid),
       (SELECT string_agg(obstacle, E'\n' ORDER BY obstacle) FROM (${obstacles}) o (obstacle)),
       (SELECT format('GRANT %s TO %s;', relowner::regrole, nspowner::regrole) FROM pg_namespace
        WHERE nspname = 'freshet' AND NOT pg_has_role(nspowner, relowner, 'USAGE')),
       (SELECT string_agg(source::text, ' ') FROM reach JOIN views p ON p.oid = source
        WHERE view = v.oid AND is_near AND source <> view
          AND NOT has_table_privilege(v.relowner, source, 'TRIGGER'))
FROM views v
LEFT JOIN (SELECT view, count(DISTINCT source) AS depth FROM reach JOIN views ON oid = source GROUP BY 1) d
    ON view = v.oid
ORDER BY depth, v.oid::regclass::text COLLATE "C"
