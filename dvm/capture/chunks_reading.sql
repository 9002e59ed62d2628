
-- The chunks past a frontier: of later transactions, of those then running, and of its own. The ranges of
-- the index are few, and skip what was trimmed while an old transaction ran.
SELECT ${columns}
FROM (SELECT unnest(array_append(running, pg_snapshot_xmax($1))) AS low,
             unnest(array_append(running, '18446744073709551615')) AS high
      FROM (SELECT ARRAY(SELECT pg_snapshot_xip($1) UNION ALL SELECT $2 WHERE $2 < pg_snapshot_xmax($1)
                             AND pg_visible_in_snapshot($2, $1)) AS running OFFSET 0) x) ranges,
     LATERAL (SELECT * FROM ${chunks} WHERE xid BETWEEN low AND high
                AND (xid IS DISTINCT FROM $2 OR step IS NULL OR step > $3) OFFSET 0) chunks
