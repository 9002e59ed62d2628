-- `sizes` is NULL unless the table was just refreshed for this. A stage's text starts with its number.
SELECT line FROM freshet.definitions d, freshet.state(d) s, LATERAL (
    SELECT 0, format('Mode: %s', coalesce((s.p).effective_mode, 'not compiled since it was restored'))
    UNION ALL
    SELECT 1, 'Reason: ' || (s.p).mode_reason
    UNION ALL
    SELECT 1 + n, concat('  ', heading, ' (state: ' || bytes || ' bytes)',
                         ' (changed rows: ' || (${sizes:L}::json ->> n::integer - 1) || ')',
                         substr(stage, length(heading) + 1))
    FROM unnest((s.p).stages) WITH ORDINALITY u (stage, n) CROSS JOIN split_part(stage, E'\n', 1) heading
    LEFT JOIN (SELECT split_part(part, '_', 1), sum(pg_total_relation_size(relation))
               FROM freshet.compiled_relations(d.owner_schema, d.prefix)
               WHERE (generation, kind) = ((s.p).generation, 'r') AND (s.g).refreshed_at IS NOT NULL
               GROUP BY 1) state (number, bytes) ON number = substring(stage FROM '[0-9]+')
    UNION ALL
    SELECT 90000, 'Fallback: ' || unnest((s.p).fallbacks)
    UNION ALL
    SELECT 100000, format('Refresh: %s, in %s ms', (s.g).last_action,
                          round(extract(epoch FROM (s.g).last_duration) * 1000, 3))
    WHERE ${sizes:L}::json IS NOT NULL) l (n, line)
WHERE d.stream_table = ${table:L}::oid AND line IS NOT NULL ORDER BY n
