
-- The rows past a frontier: of later transactions, of those then running, and of its own.
SELECT * FROM ${log} WHERE xid >= pg_snapshot_xmax($1) AND xid IS DISTINCT FROM $2
UNION ALL
SELECT * FROM ${log} WHERE xid = ANY (ARRAY(SELECT pg_snapshot_xip($1))) AND xid IS DISTINCT FROM $2
UNION ALL
SELECT * FROM ${log} WHERE xid = $2 AND lsn > $3
LIMIT $4
