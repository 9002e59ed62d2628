-- The overview of stream tables. Like the other views it waits for no lock: see schema_views.sql.

CREATE VIEW freshet.stream_tables AS
    SELECT stream_table,
           freshet.try_read('SELECT pg_catalog.pg_get_viewdef($1, true)',
                            freshet.relation_in((d).owner_schema, (d).prefix || '$query')) AS query,
           (d).schedule, (d).refresh_mode, (p).effective_mode, (p).mode_reason, (d).capture,
           CASE WHEN breakage IS NOT NULL THEN 'broken'
                WHEN (d).suspended THEN 'suspended'
                WHEN (g).error_code IS NOT NULL OR unserved IS NOT NULL OR left_behind THEN 'failing'
                ELSE coalesce(delay, 'active') END AS status,
           (g).data_as_of,
           CASE WHEN NOT left_behind OR left_behind IS NULL AND breakage IS NULL AND (d).schedule = 'continuous'
                                        AND freshet.is_current(d)
                THEN '0' ELSE statement_timestamp() - (g).data_as_of END AS staleness,
           (g).last_action, (g).last_duration,
           coalesce(breakage, unserved, freshet.try_error_text(d, (g).error_code, (g).number),
                    CASE WHEN left_behind THEN 'It is stale until it is refreshed: what it reads was altered.' END)
               AS last_error,
           (d).owner::regrole, coalesce((g).number, 0) AS refreshes,
           CASE WHEN (d).capture = 'proxy' THEN (g).compared_at END AS compared_at, progress
    FROM freshet.table_states
    -- Grouping lets the server leave out the join when the status is not asked for.
    LEFT JOIN (SELECT stream_table, coalesce(min(kind) FILTER (WHERE kind <> 'frozen'), 'frozen') AS delay
               FROM freshet.problems()
               WHERE kind IN ('behind', 'frozen') OR kind IN (SELECT kind FROM freshet.delay_kinds)
               GROUP BY 1) delays USING (stream_table)
    LEFT JOIN (SELECT m[1] AS relation, max(m[2]) AS progress
               FROM pg_stat_activity, regexp_match(application_name, '^freshet (\d+): (step \d+ of \d+)$') m
               WHERE datname = current_database() GROUP BY 1) a ON relation = stream_table::oid::text;
COMMENT ON VIEW freshet.stream_tables IS 'One row per stream table';
