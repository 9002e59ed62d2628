-- The SQL that the compiler wrote: each stage's view, then the functions.
SELECT line FROM freshet.definitions d, freshet.state(d) s, LATERAL (
    SELECT oid, format(E'\nVIEW %s AS\n%s', oid::regclass, pg_get_viewdef(oid, true)) FROM pg_class
    WHERE oid = ANY ((s.p).objects) AND relkind = 'v'
    UNION ALL
    SELECT oid, format(E'\nFUNCTION %s%s', oid::regproc, prosrc) FROM pg_proc
    WHERE oid IN (freshet.function_in(d.owner_schema, d.prefix || '$apply'),
                  freshet.function_in(d.owner_schema, d.prefix || '$recompute'))) l (n, line)
WHERE d.stream_table = ${table:L}::oid ORDER BY n
