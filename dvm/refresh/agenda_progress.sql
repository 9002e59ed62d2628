SELECT p.stream_table, hashtext(concat(g.own_xid)) | 1 AS turn,
       extract(epoch FROM clock_timestamp() - g.refreshed_at) AS age,
       extract(epoch FROM clock_timestamp() - g.compared_at) AS comparison_age,
       g.snapshot IS NULL OR g.storage = 'shed' AS is_unfilled,
       p.logs && ARRAY(SELECT name FROM freshet.logs l WHERE freshet.estimated_rows(l) > ${most}) AS is_swamped,
       coalesce(g.full_seconds, 0) AS full_seconds
FROM freshet.programs p JOIN freshet.progress g USING (owner, home, stem, witness)
WHERE witness = (SELECT freshet.witness())
  AND (owner, home, stem) IN (SELECT owner, home, stem FROM freshet.definitions)
