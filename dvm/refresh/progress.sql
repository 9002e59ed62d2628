SELECT p.stream_table, hashtext(concat(g.own_xid)) | 1 AS version, g.error_code IS NOT NULL AS failed,
       extract(epoch FROM clock_timestamp() - g.refreshed_at) AS age,
       extract(epoch FROM clock_timestamp() - g.compared_at) AS comparison_age,
       g.snapshot IS NULL OR g.storage_hash = 'backlog exceeded' AS is_unfilled,
       EXISTS (SELECT FROM unnest(p.logs) log
               WHERE (SELECT freshet.estimated_rows(l) FROM freshet.logs l
                      WHERE (l.owner, l.owner_schema, l.name) = (p.owner, p.owner_schema, log)) > ${most})
           AS is_backlog_exceeded,
       coalesce(g.full_seconds, 0) AS full_seconds
FROM freshet.programs p JOIN freshet.progress g USING (owner, owner_schema, prefix, cluster_id)
WHERE cluster_id = (SELECT freshet.cluster_id()) AND ${filter}
  AND (SELECT (owner, owner_schema, prefix) = (p.owner, p.owner_schema, p.prefix) FROM freshet.definitions d
       WHERE d.stream_table = p.stream_table)
