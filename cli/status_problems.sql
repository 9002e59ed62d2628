-- Errors come first. A problem can quote rows, and no control character is to reach the terminal.
WITH problems (severity, stream_table, kind, problem, remedy) AS (
    SELECT severity, stream_table, kind, coalesce('Its refresh fails: ' || last_error, problem),
           CASE WHEN last_error IS NULL THEN remedy ELSE 'It heals once the cause is fixed.' END
    FROM freshet.health h,
         LATERAL (SELECT (SELECT last_error FROM freshet.stream_tables t
                          WHERE kind = 'failing' AND t.stream_table = h.stream_table
                            AND pg_get_userbyid(owner) = current_user) OFFSET 0) e (last_error)
    UNION ALL
    -- A proxy that reads the same settings as this command has the same application name.
    SELECT 'warning', NULL, NULL, 'No proxy is connected to this database, so nothing is refreshed on a schedule.',
           'Start Freshet. If it runs, see its log and its "databases" setting.'
    WHERE NOT pg_is_in_recovery()
      AND EXISTS (SELECT FROM freshet.definitions WHERE schedule <> 'manual' AND refresh_mode <> 'immediate')
      AND NOT EXISTS (SELECT FROM pg_stat_activity
                      WHERE datname = current_database() AND pid <> pg_backend_pid()
                        AND (application_name LIKE 'freshet%'
                             OR application_name = current_setting('application_name'))))
SELECT regexp_replace(concat(upper(severity), ':  ', stream_table || ': ', problem),
                      '[[:cntrl:]]', ' ', 'g'),
       regexp_replace(remedy, '[[:cntrl:]]', ' ', 'g')
FROM problems ORDER BY severity, stream_table::text NULLS FIRST, kind
