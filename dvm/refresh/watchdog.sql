-- Looks at the server processes of running jobs, and does to each as its action says. 'yield' cancels one that a
-- migration has been waiting for, since the application waits behind that. 'defer' cancels one that anyone waits for.
SELECT a.pid IS NULL OR state LIKE 'idle%' AND state_change < clock_timestamp() - interval '${silence} s' AS is_idle,
       CASE WHEN a.pid IS NULL THEN false
            WHEN action = 'terminate' THEN pg_terminate_backend(backend)
            WHEN CASE action
                 WHEN 'cancel' THEN true
                 WHEN 'defer' THEN backend IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_locks WHERE NOT granted)
                 WHEN 'yield' THEN backend IN (
                     SELECT unnest(pg_blocking_pids(pid)) FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
                     WHERE NOT granted AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'AccessExclusiveLock')
                       AND waitstart < clock_timestamp() - interval '500 ms'
                       AND relname !~ '(^|[$])gate$|^creating$') END
            THEN pg_cancel_backend(backend) END AS was_signalled
FROM ROWS FROM (unnest('{${backends}}'::integer[]), unnest('{${actions}}'::text[]))
     WITH ORDINALITY j (backend, action, place)
LEFT JOIN pg_stat_activity a ON a.pid = backend AND usename = session_user
ORDER BY place
