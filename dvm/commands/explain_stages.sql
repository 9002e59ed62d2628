-- `sizes` is NULL unless the table was just refreshed for this.
SELECT line FROM freshet.definitions d, freshet.state(d) s, LATERAL (
    SELECT 0, format('Mode: %s', coalesce((s.p).effective_mode, 'not compiled since it was restored'))
    UNION ALL
    SELECT 1, 'Reason: ' || (s.p).mode_reason
    UNION ALL
    SELECT 1 + n, concat('  ', stage, ' (changed rows: ' || (${sizes:L}::json ->> n::integer - 1) || ')')
    FROM unnest((s.p).stages) WITH ORDINALITY u (stage, n)
    UNION ALL
    SELECT 90000, 'Fallback: ' || unnest((s.p).fallbacks)
    UNION ALL
    SELECT 100000, format('Refresh: %s, in %s ms', (s.g).last_action,
                          round(extract(epoch FROM (s.g).last_duration) * 1000, 3))
    WHERE ${sizes:L}::json IS NOT NULL) l (n, line)
WHERE d.stream_table = ${table:L}::oid AND line IS NOT NULL ORDER BY n
