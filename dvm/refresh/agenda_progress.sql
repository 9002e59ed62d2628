SELECT p.stream_table, hashtext(concat(g.own_xid)) | 1 AS turn,
       extract(epoch FROM clock_timestamp() - g.refreshed_at) AS age,
       extract(epoch FROM clock_timestamp() - g.compared_at) AS comparison_age,
       g.snapshot IS NULL AS is_unfilled
FROM freshet.programs p JOIN freshet.progress g USING (owner, home, stem, witness)
WHERE witness = (SELECT freshet.witness())
