-- The columns of a log's table. See LogColumn.
SELECT attname, t.* FROM pg_attribute, freshet.logged_type(atttypid, atttypmod) t
WHERE attrelid = ${log:L}::regclass AND attname ~ '^c\d+(_|$)' ORDER BY attnum
