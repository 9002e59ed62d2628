
-- What was replaced, and what an earlier run may have left, dependents first.
SELECT pg_catalog.format('DROP %s %s',
                         CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'STREAM TABLE' END, name)
FROM pg_catalog.unnest(ARRAY[
    ${names}]) WITH ORDINALITY n (name, number)
JOIN pg_catalog.pg_class c ON c.oid = pg_catalog.to_regclass(name) ORDER BY number \gexec
