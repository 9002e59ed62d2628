-- Why materialized view `v` cannot be replaced. Its dependents must be of the kinds that
-- advise_step_facts.sql can point elsewhere, or be materialized views.
SELECT format('The script cannot point %s at its replacement.', pg_describe_object(classid, objid, objsubid))
FROM pg_depend d
WHERE deptype = 'n' AND (
    refclassid = 'pg_type'::regclass
    AND refobjid IN (v.reltype, (SELECT typarray FROM pg_type WHERE oid = v.reltype))
    OR (refclassid, refobjid) = ('pg_class'::regclass, v.oid)
    AND classid NOT IN ('pg_proc'::regclass, 'pg_policy'::regclass)
    AND NOT EXISTS (SELECT FROM pg_rewrite r JOIN pg_class c ON c.oid = ev_class
                    WHERE (r.tableoid, r.oid) = (classid, objid) AND ev_type = '1' AND relpersistence <> 't'
                      AND NOT (relnamespace::regnamespace::text ~ '^"?freshet_' AND relname ~ '\$')))
UNION
-- The proxy never sees a statement that a function runs. In a trigger, it would fail every write.
SELECT format('Function %s refreshes it, and would fail on a stream table. Take that statement out first.',
              p.oid::regprocedure)
FROM pg_proc p,
     regexp_matches(regexp_replace(prosrc, '--[^\n]*', '', 'g'),
                    'refresh\s+materialized\s+view\s+(?:concurrently\s+)?'
                    '(?:((?:"[^"]*")+|[^\s;''".]+)\.)?((?:"[^"]*")+|[^\s;''".]+)', 'gi') m,
     pg_namespace n
WHERE p.oid >= 16384 AND pronamespace::regnamespace::text !~ '^"?freshet(_|$)' AND n.oid = v.relnamespace
  AND (lower(m[2]) = v.relname OR m[2] = '"' || replace(v.relname, '"', '""') || '"')
  AND (lower(m[1]) = nspname OR m[1] = '"' || replace(nspname, '"', '""') || '"' OR m[1] IS NULL)
UNION
SELECT format('It belongs to extension %I.', extname)
FROM pg_depend JOIN pg_extension e ON (e.tableoid, e.oid) = (refclassid, refobjid)
WHERE (classid, objid) = ('pg_class'::regclass, v.oid)
UNION
SELECT format('Its owner, %s, may not create tables in schema %s.', v.relowner::regrole,
              v.relnamespace::regnamespace)
WHERE NOT has_schema_privilege(v.relowner, v.relnamespace, 'CREATE')
UNION
SELECT format('Role %I cannot act as its owner, %s.', session_user, v.relowner::regrole)
WHERE NOT pg_has_role(session_user, v.relowner, 'MEMBER')
