LOCK ${owner_schema:I}.creating IN ROW EXCLUSIVE MODE;
SELECT freshet.remake_objects(d), freshet.fill_runner(freshet.object_name(d, 'gate')), freshet.make_counts(owner_schema)
FROM freshet.definition(${table:L}) d;

-- Reading the view checks the privileges, and keeps all that it reads from changing. The bodies of
-- its functions may need the creator's path.
SELECT set_config('search_path', substr(setting, 13), true)
FROM pg_proc, unnest(proconfig) setting WHERE oid = ${entry:L}::regproc AND setting LIKE 'search_path=%';
SELECT FROM ${view} WHERE false LIMIT 0
