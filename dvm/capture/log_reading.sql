
-- The rows past a frontier: of later transactions, of those then running, and of its own.
SELECT * FROM ${log} WHERE xid >= pg_snapshot_xmax($1) AND xid IS DISTINCT FROM $2
UNION ALL
SELECT * FROM ${log}
WHERE xid = ANY (array_append(ARRAY(SELECT pg_snapshot_xip($1)), $2))
  AND (xid IS DISTINCT FROM $2 OR step IS NULL OR step > $3)
${more}
LIMIT $4
