-- Each stream table, and then the stream tables that it reads, as their numbers among these rows.
WITH tables AS MATERIALIZED (
    SELECT stream_table, status, effective_mode, schedule, staleness, progress,
           row_number() OVER (ORDER BY stream_table::text COLLATE "C") - 1 AS number
    FROM freshet.stream_tables),
parents AS (
    SELECT d.stream_table, string_agg(DISTINCT p.number::text, ' ') AS numbers
    FROM freshet.dependencies d JOIN tables p ON p.stream_table = d.source GROUP BY 1)
SELECT stream_table, status, effective_mode, schedule,
       CASE WHEN seconds IS NULL THEN 'not filled'
            WHEN seconds < 1 THEN round(seconds * 1000) || ' ms'
            WHEN seconds < 120 THEN round(seconds, 1) || ' s'
            WHEN seconds < 7200 THEN round(seconds / 60) || ' min'
            WHEN seconds < 172800 THEN round(seconds / 3600) || ' h'
            ELSE round(seconds / 86400) || ' days' END,
       progress, coalesce(numbers, '')
FROM tables LEFT JOIN parents USING (stream_table), extract(epoch FROM staleness) seconds
ORDER BY number
