-- Cancels the backends that a migration has been waiting for, since the application waits behind it.
SELECT pg_cancel_backend(backend) FROM unnest('{${backends}}'::integer[]) backend
WHERE backend IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
                  WHERE NOT granted AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'AccessExclusiveLock')
                    AND waitstart < clock_timestamp() - interval '500 ms'
                    AND relname !~ '(^|\$)gate$|^creating$')
