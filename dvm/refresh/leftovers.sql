-- Stream tables that went, or lost their query, with no DROP STREAM TABLE. Only those with a row of
-- progress count: in the middle of a restore, a whole one looks just the same.
SELECT g.owner, g.owner_schema, g.prefix, d.stream_table IS NULL AS is_dropped
FROM freshet.progress g LEFT JOIN freshet.definitions d USING (owner, owner_schema, prefix)
WHERE g.cluster_id = freshet.cluster_id() AND freshet.owns_function(g.owner, g.owner_schema, g.prefix || '$guard')
  AND (d.stream_table IS NULL
       OR freshet.relation_in(g.owner_schema, g.prefix || '$query') IS NULL
          AND freshet.function_in(g.owner_schema, g.prefix || '$recompute') IS NOT NULL)
