-- What users read, and what every role may do in this schema.

-- Reading an owner's table can run that owner's code, so only the owner itself does.
CREATE FUNCTION freshet.error_text(d freshet.definitions, code text) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message text;
BEGIN
    IF pg_get_userbyid(d.owner) <> current_user THEN
        RETURN format('SQLSTATE %s; the message is shown to role %s', code, d.owner::regrole);
    END IF;
    EXECUTE format('SELECT message FROM %I.errors WHERE stem = $1', d.home) INTO message USING d.stem;
    RETURN message;
END $$;

-- Whether an immediate stream table lets writes through without applying them.
CREATE FUNCTION freshet.is_left_behind(d freshet.definitions, p freshet.programs, g freshet.progress)
RETURNS boolean LANGUAGE sql STABLE
RETURN CASE WHEN d.refresh_mode = 'immediate' THEN
           (SELECT (shape, storage) IS DISTINCT FROM (p.shape, g.storage) OR g.snapshot IS NULL
            FROM freshet.fingerprint(d, p)) END;

CREATE VIEW freshet.stream_tables AS
    SELECT d.stream_table,
           pg_get_viewdef(freshet.relation_in(d.home, d.stem || '$query'), true) AS query,
           d.schedule, d.refresh_mode, (s.p).effective_mode, (s.p).mode_reason, d.capture,
           CASE WHEN breakage IS NOT NULL THEN 'broken'
                WHEN (s.g).error_code IS NOT NULL OR unserved IS NOT NULL OR behind THEN 'failing'
                ELSE 'active' END AS status,
           (s.g).data_as_of,
           CASE WHEN NOT behind THEN '0' ELSE statement_timestamp() - (s.g).data_as_of END AS staleness,
           (s.g).last_action, (s.g).last_duration,
           coalesce(breakage, unserved, freshet.error_text(d, (s.g).error_code),
                    CASE WHEN behind THEN 'It is stale until it is refreshed: what it reads was altered.' END)
               AS last_error
    FROM freshet.definitions d, freshet.state(d) s, freshet.breakage(d) breakage,
         freshet.is_left_behind(d, s.p, s.g) behind,
    LATERAL (SELECT (SELECT format('Role %s cannot refresh it, not being a member of role %s.',
                                   nspowner::regrole, d.owner::regrole)
                     FROM pg_namespace
                     WHERE nspname = 'freshet' AND d.schedule <> 'manual'
                       AND NOT pg_has_role(nspowner, d.owner, 'USAGE'))) u(unserved);
COMMENT ON VIEW freshet.stream_tables IS 'One row per stream table';

SELECT freshet.seal('freshet');
GRANT USAGE ON SCHEMA freshet TO PUBLIC;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA freshet TO PUBLIC;
GRANT SELECT ON ALL TABLES IN SCHEMA freshet TO PUBLIC;

-- Only by column: a right to change a whole table is also a right to lock it.
GRANT INSERT (owner, home, stem, effective_mode, mode_reason, tracked, uses_clock, views, sources,
              stream_table, polled, parents, shadowed, routines, types, objects, logs, log_columns, key_columns, stages, lookups, doubts,
              compiled_in),
      UPDATE (shape, key_index)
    ON freshet.own_programs TO PUBLIC;
GRANT INSERT (owner, home, stem),
      UPDATE (witness, snapshot, own_xid, own_lsn, storage, state_lost, untrimmed, data_as_of,
              stamps, refreshed_at, compared_at, bypassed_at, last_action, last_duration, error_code)
    ON freshet.own_progress TO PUBLIC;
GRANT INSERT (owner, home, name, source, columns, keyed),
      UPDATE (witness, source, columns, immediate, changed_at)
    ON freshet.own_logs TO PUBLIC;
GRANT INSERT (depth, owner, sql, returns_rows), UPDATE (answer) ON freshet.own_jobs TO PUBLIC;
