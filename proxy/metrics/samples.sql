-- Each row is a family, three labels and a value. No text of an error or a problem is read.
WITH tables AS MATERIALIZED (
    SELECT stream_table::text AS name, effective_mode, schedule, staleness, last_duration, refreshes,
           CASE WHEN status IN ('active', 'suspended', 'failing', 'broken') THEN status ELSE 'delayed' END AS status
    FROM freshet.stream_tables),
problems AS MATERIALIZED (SELECT stream_table::text AS name, severity, kind FROM freshet.health)
SELECT family, a, b, c, value::float8
FROM (SELECT v.* FROM tables, LATERAL (VALUES
          ('stream_table_info', name, coalesce(effective_mode, ''), schedule, 1),
          ('stream_table_staleness_seconds', name, '', '', extract(epoch FROM staleness)),
          ('stream_table_last_refresh_duration_seconds', name, '', '', extract(epoch FROM last_duration)),
          ('stream_table_refreshes_total', name, '', '', coalesce(refreshes, 0))) v
      UNION ALL
      SELECT 'stream_table_status', name, possible, '', (status = possible)::integer
      FROM tables, unnest(ARRAY['active', 'suspended', 'failing', 'broken', 'delayed']) possible
      UNION ALL
      SELECT family, source::text, pg_get_userbyid(owner)::text, coalesce(capture, ''), sum(value)
      FROM freshet.sources, LATERAL (VALUES ('source_pending_changes', pending_changes),
                                            ('source_log_size_bytes', log_size)) v (family, value)
      GROUP BY 1, 2, 3, 4
      UNION ALL
      SELECT 'health_problems', possible, '', '', (SELECT count(*) FROM problems WHERE severity = possible)
      FROM unnest(ARRAY['error', 'warning']) possible
      UNION ALL
      SELECT 'health_problem', coalesce(name, ''), severity, kind, count(*) FROM problems GROUP BY 2, 3, 4
     ) s (family, a, b, c, value)
WHERE value IS NOT NULL ORDER BY 1, 2, 3, 4
