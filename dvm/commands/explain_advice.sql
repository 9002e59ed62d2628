-- A lookup is served by any index that starts with one of its columns. One that has an empty name before its last
-- column reads rows in that one's order, and needs a B-tree on the others, in any order, and then on that.
SELECT DISTINCT format('CREATE INDEX ON %s (%s);', source::regclass,
                       (SELECT string_agg(quote_ident(c), ', ') FROM unnest(names) c)) AS line
FROM freshet.definitions d, freshet.state(d) s, unnest((s.p).lookups) lookup, CAST(lookup AS text[]) l,
     CAST(l[1] AS oid) source, array_remove(l[2:], '') names, cardinality(names) n
WHERE d.stream_table = ${table:L}::oid AND NOT CASE WHEN '' = ANY (l) THEN EXISTS (
    SELECT FROM freshet.btrees(source) b, freshet.column_numbers(source, names::name[]) wanted
    WHERE b.columns[:n - 1] @> wanted[:n - 1] AND b.columns[n] = wanted[n]) ELSE EXISTS (
    SELECT FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
    WHERE indrelid = source AND indisvalid AND indpred IS NULL AND attname = ANY (names)) END
ORDER BY 1
