-- A lookup is served by any index that starts with one of its columns.
SELECT DISTINCT format('CREATE INDEX ON %s (%s);', l[1]::oid::regclass,
                       (SELECT string_agg(quote_ident(c), ', ') FROM unnest(l[2:]) c)) AS line
FROM freshet.definitions d, freshet.state(d) s, unnest((s.p).lookups) lookup, CAST(lookup AS text[]) l
WHERE d.stream_table = ${table:L}::oid AND NOT EXISTS (
    SELECT FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
    WHERE indrelid = l[1]::oid AND indisvalid AND indpred IS NULL AND attname = ANY (l[2:]))
ORDER BY 1
