
-- The chunks past a frontier. Chunks are few, so one range of the index will do.
SELECT ${columns} FROM ${chunks}
WHERE xid >= least(pg_snapshot_xmin($1), $2)
  AND CASE WHEN xid = $2 THEN step IS NULL OR step > $3 ELSE NOT pg_visible_in_snapshot(xid, $1) END
