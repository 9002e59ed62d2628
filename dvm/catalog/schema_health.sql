-- What is wrong, and what to do about it. Every role sees all of this, so none of it quotes a row.

-- How long a table may go without a refresh before it is behind. While a scheduler runs that is five times its
-- schedule, since the scheduler itself reports shorter delays.
CREATE FUNCTION freshet.allowance(d freshet.definitions, p freshet.programs, scheduled boolean) RETURNS interval
LANGUAGE sql STABLE
RETURN CASE WHEN d.refresh_mode = 'immediate' THEN interval '1 minute'
            WHEN d.schedule = 'manual' THEN NULL
            WHEN d.period > '0' THEN CASE WHEN scheduled THEN 5 * d.period ELSE d.period + '3 seconds' END
            WHEN p.tracked AND NOT p.polled THEN CASE WHEN scheduled THEN '1 minute' ELSE interval '3 seconds' END
            ELSE CASE WHEN scheduled THEN '5 minutes' ELSE interval '63 seconds' END END;

-- Those of these stream tables that have changes in their logs. Opening a log takes milliseconds, so only
-- `most_read` logs are read: first those in which the server's statistics show rows, and among them those with
-- the most readers. For the others the statistics are believed if `estimates` is set. They also count
-- rows that only another reader has yet to apply.
CREATE FUNCTION freshet.with_changes(tables oid[], most_read integer, estimates boolean) RETURNS TABLE (reader oid)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    log record;
    l freshet.logs;
BEGIN
    FOR log IN
        SELECT * FROM (
            SELECT p.owner, p.owner_schema, name, array_agg(stream_table) AS readers,
                   min(pg_snapshot_xmin(snapshot)::text::bigint) AS oldest, freshet.can_read_logs(p.owner) AS can_read,
                   (p.owner, p.owner_schema, name) IN (TABLE freshet.logs_with_rows) AS has_rows
            FROM freshet.programs p JOIN freshet.progress USING (owner, owner_schema, prefix, cluster_id),
                 unnest(logs) name
            WHERE stream_table = ANY (tables) AND cluster_id = (SELECT freshet.cluster_id()) GROUP BY 1, 2, 3) logs
        ORDER BY has_rows DESC, cardinality(readers) DESC, name
    LOOP
        IF log.can_read AND most_read > 0 THEN
            most_read := most_read - 1;
            SELECT * INTO l FROM freshet.logs
            WHERE (owner, owner_schema, name) = (log.owner, log.owner_schema, log.name);
            -- One read from before all their frontiers mostly answers for every reader.
            CONTINUE WHEN freshet.rows_past(l, format('%1$s:%1$s:', log.oldest)::pg_snapshot, NULL, NULL, 1) = 0;
            RETURN QUERY
            SELECT stream_table FROM (SELECT stream_table, g FROM freshet.programs
                                      JOIN freshet.progress g USING (owner, owner_schema, prefix, cluster_id)
                                      WHERE stream_table = ANY (log.readers) OFFSET 0) readers
            WHERE (SELECT freshet.backlog(l, g, 1)) > 0;
        ELSIF log.has_rows AND estimates THEN
            FOREACH reader IN ARRAY log.readers LOOP
                RETURN NEXT;
            END LOOP;
        END IF;
    END LOOP;
END $$;

-- The rows of freshet.health. With thousands of tables, the server would take longer to compile this than to run it.
CREATE FUNCTION freshet.problems()
RETURNS TABLE (stream_table regclass, severity text, kind text, problem text, remedy text)
LANGUAGE sql STABLE SET jit = off
BEGIN ATOMIC
    -- A standby cannot see the primary's scheduler.
    WITH RECURSIVE scheduled AS (SELECT pg_is_in_recovery() OR EXISTS (TABLE freshet.schedulers)),
    delays AS (SELECT * FROM freshet.delays WHERE stream_table IN (SELECT stream_table FROM freshet.definitions)),
    tables AS MATERIALIZED (
        SELECT d, g, stream_table, breakage, repair, left_behind, unserved, (p).owner IS NOT NULL AS is_compiled,
               (p).sources, (p).parents, (p).logs, freshet.allowance(d, p, (TABLE scheduled)),
               freshet.relies_on_proxy(d, p), freshet.is_always_due(p, g),
               freshet.keeps_own_schedule(d, p) AND ((d).schedule <> 'continuous' OR (p).polled OR NOT (p).tracked)
                   AS is_read_as_it_stands
        FROM freshet.table_states),
    stuck(stream_table, cause, how) AS (
        SELECT stream_table, stream_table, CASE WHEN breakage IS NOT NULL THEN 'broken'
                                                WHEN (d).suspended THEN 'suspended' ELSE 'failing' END
        FROM tables WHERE breakage IS NOT NULL OR (d).suspended OR (g).error_code IS NOT NULL
        UNION
        SELECT stream_table, stream_table, kind FROM delays
        UNION
        SELECT t.stream_table, cause, how FROM stuck s
        JOIN (SELECT stream_table, unnest(parents) FROM tables) t (stream_table, parent) ON s.stream_table = parent
        WHERE how IN ('broken', 'suspended')
           OR parent NOT IN (SELECT stream_table FROM tables WHERE is_read_as_it_stands)),
    overdue AS (
        SELECT stream_table, is_always_due FROM tables
        WHERE (g).refreshed_at < statement_timestamp() - allowance
          AND stream_table NOT IN (SELECT stream_table FROM stuck)),
    behind AS (
        SELECT stream_table FROM overdue WHERE is_always_due
        UNION ALL
        SELECT freshet.with_changes(ARRAY(SELECT stream_table FROM overdue WHERE NOT is_always_due), 10,
                                    NOT (TABLE scheduled))),
    retired AS MATERIALIZED (SELECT owner, owner_schema, name FROM freshet.logs l WHERE freshet.is_retired(l)),
    detaching AS MATERIALIZED (
        SELECT inhrelid, inhparent, ARRAY(SELECT pg_partition_ancestors(inhparent)::oid) AS ancestors
        FROM pg_inherits WHERE inhdetachpending)
    SELECT stream_table, h.* FROM tables, LATERAL (
        SELECT 'error' AS severity, 'broken' AS kind, breakage AS problem, repair AS remedy
        WHERE breakage IS NOT NULL
        UNION ALL
        SELECT 'error', 'failing', format('Its refresh fails with SQLSTATE %s.', (g).error_code),
               format('As role %s, read last_error in freshet.stream_tables. It heals once the cause is fixed.',
                      (d).owner::regrole)
        WHERE (g).error_code IS NOT NULL AND breakage IS NULL AND NOT (d).suspended
        UNION ALL
        SELECT 'error', 'unserved', unserved,
               format('Run GRANT %s TO %s.', (d).owner::regrole, freshet.service()::regrole)
        WHERE unserved IS NOT NULL
        UNION ALL
        SELECT 'error', 'stale', 'What it reads was altered, so writes no longer maintain it.',
               format('Start Freshet, or run REFRESH STREAM TABLE %s.', stream_table)
        WHERE left_behind AND breakage IS NULL
        UNION ALL
        SELECT 'warning', 'uncompiled', 'It has not been compiled since it was restored or replaced.',
               format('Let the restore finish and start Freshet, or run REFRESH STREAM TABLE %s.', stream_table)
        WHERE NOT is_compiled AND breakage IS NULL
        UNION ALL
        SELECT 'warning', 'suspended', 'It is suspended.', format('Run ALTER STREAM TABLE %s RESUME.', stream_table)
        WHERE (d).suspended
        UNION ALL
        SELECT 'warning', 'behind',
               format('Its sources have changed, and it was last refreshed at %s.',
                      date_trunc('second', (g).refreshed_at)),
               CASE WHEN (TABLE scheduled) THEN 'If its refreshes are slow, see EXPLAIN STREAM TABLE.'
                    ELSE 'No scheduler is serving this database. Start Freshet, or see its log.' END
        WHERE stream_table IN (TABLE behind)
        UNION ALL
        SELECT 'warning', 'backlog', 'Its changes were dropped, being more than max_backlog.',
               'Refresh or resume it, which will recompute it.'
        WHERE (g).storage_hash = 'backlog exceeded' OR breakage IS NULL AND EXISTS (
            SELECT FROM retired r
            WHERE (r.owner, r.owner_schema) = ((d).owner, (d).owner_schema) AND r.name = ANY (logs))
        UNION ALL
        SELECT 'warning', 'detaching',
               format('Partition %s is half detached.', inhrelid::regclass),
               format('Let DETACH finish, or run ALTER TABLE %s DETACH PARTITION %s FINALIZE.',
                      inhparent::regclass, inhrelid::regclass)
        FROM detaching WHERE ancestors && sources
        UNION ALL
        SELECT 'warning', 'new owner', 'ALTER TABLE has given it a new owner, who is yet to get its query.',
               format('Check that Freshet runs, or run REFRESH STREAM TABLE %s.', stream_table)
        WHERE CASE WHEN (SELECT relowner FROM pg_class WHERE oid = stream_table) <> (d).owner
                   THEN freshet.can_hand_over(d, (SELECT freshet.service())) END
        UNION ALL
        SELECT 'warning', 'bypassed',
               format('At %s it was found to lack writes that bypassed the proxy.',
                      date_trunc('second', (g).bypassed_at)),
               'Point every writer at Freshet, or use capture = ''trigger''.'
        WHERE (g).bypassed_at > statement_timestamp() - interval '1 hour' AND (d).capture = 'proxy'
        UNION ALL
        SELECT 'warning', 'uncompared',
               format('Writes that bypass the proxy were last looked for at %s.',
                      date_trunc('second', (g).compared_at)),
               format('Check that Freshet runs, or run REFRESH STREAM TABLE %s.', stream_table)
        WHERE relies_on_proxy AND NOT (d).suspended
          AND (g).compared_at < statement_timestamp() - greatest(allowance, interval '1 hour')
          AND (d).schedule <> 'manual') h
    UNION ALL
    SELECT stream_table, 'warning', 'frozen', format('It reads stream table %s, which is %s.', cause, how),
           'Deal with that table.'
    FROM (SELECT DISTINCT ON (stream_table) * FROM stuck WHERE cause <> stream_table ORDER BY 1, 2) s
    UNION ALL
    SELECT NULL, 'warning', 'unlogged',
           'A publication of all tables exists, so Freshet''s own tables are unlogged. A standby can read the stream'
           ' tables but not the views in schema freshet. A crash or a failover loses the history of refreshes, and'
           ' every stream table is then recomputed.',
           'To avoid that, publish a list of tables or schemas instead.'
    WHERE freshet.is_published()
    UNION ALL
    SELECT NULL, 'error', 'published',
           format('A publication of all tables takes the hidden tables of role %s, which stops its subscribers.',
                  owner::regrole),
           format('Run GRANT %s TO %s.', owner::regrole, freshet.service()::regrole)
    FROM (SELECT min(owner) AS owner FROM freshet.persistence_changes
          WHERE (SELECT freshet.is_published()) AND owner = freshet.owner_of(schema)
            AND NOT pg_has_role((SELECT freshet.service()), owner, 'USAGE') HAVING count(*) > 0) p
    UNION ALL
    SELECT stream_table, CASE kind WHEN 'failing' THEN 'error' ELSE 'warning' END, kind, problem, remedy FROM delays
    UNION ALL
    TABLE freshet.verification_problems
    UNION ALL
    -- Dead rows cannot be cleared past such a snapshot, and each refresh steps over those of all the others.
    (SELECT NULL, 'warning', 'old snapshot',
            format('%s is %s transactions old, which slows every refresh.', holder, age(horizon)), remedy
     FROM (SELECT format('The snapshot of process %s', pid), coalesce(backend_xmin, backend_xid), xact_start,
                  format('End that transaction, or run SELECT pg_terminate_backend(%s).', pid)
           FROM pg_stat_activity
           WHERE datname = current_database() AND application_name NOT LIKE 'freshet%'
             AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
           UNION ALL
           SELECT format('Prepared transaction %L', gid), transaction, prepared,
                  'Run COMMIT PREPARED or ROLLBACK PREPARED.'
           FROM pg_prepared_xacts WHERE database = current_database()
           UNION ALL
           SELECT format('The snapshot of replication slot %I', slot_name), xmin, NULL,
                  'End the long query on that standby, or drop the slot.'
           FROM pg_replication_slots) o (holder, horizon, since, remedy)
     WHERE age(horizon) > 0
       AND (SELECT count(*) FROM (SELECT FROM (SELECT xmin FROM freshet.history ORDER BY started_at DESC LIMIT 500) h
                                  WHERE age(xmin) < age(horizon)) h) = 500
       AND since > statement_timestamp() - interval '10 seconds' IS NOT TRUE
     ORDER BY age(horizon) DESC LIMIT 1);
END;

CREATE VIEW freshet.health AS SELECT * FROM freshet.problems();
COMMENT ON VIEW freshet.health IS 'One row per problem';

-- Announces each problem once, and once more when it has gone. Waiting for a second sighting spares
-- listeners those that a table has only for a moment. Returns whether any is waiting for that.
CREATE FUNCTION freshet.raise_alerts() RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    h record;
    waiting boolean := false;
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('freshet alerts')) THEN
        RETURN false;
    END IF;
    FOR h IN SELECT * FROM (SELECT coalesce(stream_table::text, '') AS subject, * FROM freshet.health) n
             FULL JOIN freshet.alerts USING (subject, kind) WHERE NOT announced OR announced IS NULL OR problem IS NULL
    LOOP
        DELETE FROM freshet.alerts WHERE (subject, kind) = (h.subject, h.kind);
        IF h.problem IS NOT NULL THEN
            h.announced := h.announced IS NOT NULL OR h.kind NOT IN ('behind', 'stale', 'uncompiled', 'new owner');
            waiting := waiting OR NOT h.announced;
            INSERT INTO freshet.alerts VALUES (h.subject, h.kind, h.announced);
        END IF;
        PERFORM pg_notify('freshet_alert', json_build_object(
                    'stream_table', nullif(h.subject, ''), 'kind', h.kind,
                    'severity', coalesce(h.severity, 'resolved'), 'problem', h.problem, 'remedy', h.remedy)::text)
        WHERE h.announced;
    END LOOP;
    RETURN waiting;
END $$;

-- The scheduler's housekeeping. Only the service role may call this. Returns whether any is left for next time.
CREATE FUNCTION freshet.keeper(history_days integer, history_rows integer, backlog bigint) RETURNS boolean
LANGUAGE sql SECURITY DEFINER
BEGIN ATOMIC
    DELETE FROM freshet.stored_limits WHERE max_backlog <> backlog;
    INSERT INTO freshet.stored_limits SELECT backlog
    WHERE NOT EXISTS (TABLE freshet.stored_limits) ON CONFLICT DO NOTHING;
    SELECT freshet.drop_unused_schemas(owner_schema) FROM freshet.schemas_with_queue('counts') owner_schema
    WHERE freshet.owner_of(owner_schema) IS NULL;
    SELECT freshet.prune_history(history_days, history_rows), freshet.trim_feeds(backlog);
    SELECT (SELECT bool_or(NOT freshet.change_persistence(relation)) FROM freshet.persistence_changes
                     WHERE pg_get_userbyid(owner) = current_user
                       AND freshet.owner_of(schema) IS NULL) IS TRUE OR waits
    FROM freshet.raise_alerts() waits;
END;
