-- The name tells freshet.schedulers that this one works, without a write. DROP DATABASE, and CREATE
-- DATABASE with this one as the template, wait briefly for us to leave.
SELECT pg_is_in_recovery() AS is_standby,
       EXISTS (SELECT FROM pg_locks l JOIN pg_database d ON d.oid = l.objid
               WHERE l.classid = d.tableoid AND datname = current_database() AND l.granted
                 AND l.mode IN ('ShareLock', 'AccessExclusiveLock')) AS is_wanted_alone,
       set_config('application_name', 'freshet scheduler '
                  || CASE WHEN ${works} THEN extract(epoch FROM clock_timestamp())::bigint ELSE 0 END, false)
