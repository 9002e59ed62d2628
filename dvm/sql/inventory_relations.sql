-- A row for each column of each relation that the query reads.
SELECT c.oid, n.nspname, c.relname, c.relkind = 'v' AS is_view,
       EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v') AS has_virtual,
       a.attname, a.atttypid,
       EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary
               AND a.attnum = ANY (indkey[0:indnkeyatts - 1])) AS in_key,
       a.atttypmod >= 0 AS has_modifier, s.is_compared,
       s.is_root AND s.by_proxy AND NOT s.is_foreign
       AND EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate) AS is_keyed,
       c.relkind = 'p' OR NOT c.relhassubclass AS has_unique_key, c.relkind = 'p' AS is_partitioned, a.attnum,
       nullif(nullif(a.attcollation, 0), 'default'::regcollation::oid)
FROM (SELECT DISTINCT relation, is_compared, is_foreign, is_root, by_proxy
      FROM freshet.reached_relations(${view:L}, ${capture:L})) s
JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY c.oid, a.attnum
