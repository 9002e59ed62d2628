-- What every role may do in this schema.

SELECT freshet.seal('freshet');
GRANT USAGE ON SCHEMA freshet TO PUBLIC;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA freshet TO PUBLIC;
REVOKE EXECUTE ON FUNCTION freshet.keeper FROM PUBLIC;
GRANT SELECT ON ALL TABLES IN SCHEMA freshet TO PUBLIC;

-- Only by column: a right to change a whole table is also a right to lock it.
GRANT INSERT (owner, owner_schema, prefix),
      UPDATE (cluster_id, number, snapshot, own_xid, own_step, storage_hash, stamps, state_lost, writing,
              refreshed_at, data_as_of, compared_at, bypassed_at, last_action, last_duration, error_code,
              full_seconds, full_rows, query_share, too_large_at, delta_seconds, delta_rows, untried_share,
              fan_out_rate, costly_changes, planned_sizes, newer_code, foreign_key_version, distrusted)
    ON freshet.own_progress TO PUBLIC;
GRANT INSERT (owner, owner_schema, prefix, number, started_at, duration, action, scheduled, error_code)
    ON freshet.own_history TO PUBLIC;
GRANT INSERT (owner, owner_schema, name, source, columns, capture),
      UPDATE (cluster_id, source, columns, immediate, changed_at)
    ON freshet.own_logs TO PUBLIC;
GRANT INSERT (depth, owner, sql, returns_rows), UPDATE (answer) ON freshet.own_jobs TO PUBLIC;
GRANT INSERT (owner, owner_schema, depth, logs), UPDATE (depth, logs) ON freshet.own_open_writes TO PUBLIC;
GRANT UPDATE (writing) ON freshet.own_writing TO PUBLIC;
