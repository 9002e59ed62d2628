-- Stream tables that went, or lost their query, with no DROP STREAM TABLE. Only those with a row of
-- progress count: in the middle of a restore, a whole one looks just the same.
SELECT g.owner, g.home, g.stem, d.stream_table IS NULL AS is_dropped
FROM freshet.progress g LEFT JOIN freshet.definitions d USING (owner, home, stem)
WHERE g.witness = freshet.witness() AND freshet.owns_function(g.owner, g.home, g.stem || '$guard')
  AND (d.stream_table IS NULL
       OR freshet.relation_in(g.home, g.stem || '$query') IS NULL
          AND freshet.function_in(g.home, g.stem || '$recompute') IS NOT NULL)
