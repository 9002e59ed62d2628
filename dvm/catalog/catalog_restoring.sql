-- Whether a restore is still making objects. It runs nothing of the catalog's, which may be anyone's.
-- A dump has foreign keys after all triggers, and if it has data, it ends by filling materialized views,
-- such as the runners. A catalog that was renamed is waited for in the same way.
SELECT nspname <> 'freshet'
       OR NOT EXISTS (SELECT FROM pg_constraint WHERE connamespace = n.oid AND conname = 'after_triggers')
       OR (SELECT bool_or(relispopulated) IS FALSE FROM pg_class
           WHERE relkind = 'm' AND (relnamespace = n.oid OR relnatts = 1 AND relname ~ '(^|\$)gate$'))
          AND (EXISTS (SELECT FROM pg_class WHERE (relnamespace, relname) = (n.oid, 'programs')
                          AND pg_relation_size(oid) > 0)
               OR EXISTS (SELECT FROM pg_stat_activity
                          WHERE datname = current_database() AND application_name = 'pg_restore'))
FROM pg_namespace n
WHERE EXISTS (SELECT FROM pg_proc WHERE pronamespace = n.oid AND proname ~ '^format_\d+$')
  AND (nspname = 'freshet' OR EXISTS (SELECT FROM pg_class WHERE (relnamespace, relname) = (n.oid, 'landmark')))
ORDER BY nspname <> 'freshet' LIMIT 1
