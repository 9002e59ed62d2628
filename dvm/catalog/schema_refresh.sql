-- The part of a refresh that is the same for every stream table: which strategy to take, and the frontier.

-- Without a program that fits, the query itself is still right.
CREATE FUNCTION freshet.rewrite(d freshet.definitions, path text) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    query regclass := freshet.object_name(d, 'query');
    index text;
BEGIN
    PERFORM set_config('search_path', path, true);
    PERFORM freshet.copy_rows(d.stream_table, query);
EXCEPTION WHEN unique_violation THEN
    GET STACKED DIAGNOSTICS index = CONSTRAINT_NAME;
    IF NOT freshet.drop_unique_index(d, index) THEN
        RAISE;
    END IF;
    PERFORM freshet.rewrite(d, path);
END $$;

-- As freshet.recompute(), where the index of an earlier program may be in the way.
CREATE FUNCTION freshet.recompute_any_key(d freshet.definitions, p freshet.programs, step bigint, skip_stages boolean,
                                          OUT snapshot pg_snapshot, OUT state_lost boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    index text;
BEGIN
    SELECT * INTO snapshot, state_lost FROM freshet.recompute(d, p, step, skip_stages);
EXCEPTION WHEN unique_violation THEN
    GET STACKED DIAGNOSTICS index = CONSTRAINT_NAME;
    IF NOT freshet.drop_unique_index(d, index) THEN
        RAISE;
    END IF;
    SELECT * INTO snapshot, state_lost FROM freshet.recompute_any_key(d, p, step, skip_stages);
END $$;

CREATE TYPE freshet.refresh_result AS (relation oid, action text, sizes json, wants_trim boolean, was_fast boolean);

CREATE FUNCTION freshet.follows_commits(d freshet.definitions) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN d.schedule = 'continuous' OR d.refresh_mode = 'immediate';

-- A table that `follows` commits and was looked at in vain was not, to its users, refreshed.
CREATE FUNCTION freshet.is_idle(action text, g freshet.progress, options text[], follows boolean) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN action = 'none' AND 'scheduled' = ANY (options) AND g.last_action IS NOT NULL AND follows;

-- The scheduler trims logs, where there is one. Callers do it about once in 5,000 rows.
CREATE FUNCTION freshet.wants_trim(g freshet.progress, action text, consumed bigint, options text[]) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF action = 'full' OR g.number % (5000 / nullif(consumed, 0) + 1) = 0 THEN
        RETURN 'scheduler_trims' <> ALL (options) OR NOT pg_has_role(freshet.service(), g.owner, 'USAGE');
    END IF;
    RETURN false;
END $$;

-- Called by <prefix>$refresh, with the table's settings in force and its sources locked.
-- `options` may hold:
--   full             recompute
--   compile          if the program no longer fits, do nothing and say 'stale'
--   optimize         if it was compiled for much smaller sources, do nothing and say 'outgrown'
--   mid_write        the caller's statement has written rows that are yet to be logged
--   keys_only        trust the key logs, and compare no table with its source copy for want of them
--   apart            its parents were refreshed in an earlier transaction
--   scheduled        the scheduler asks
--   scheduler_trims  a scheduler runs, and trims the logs of the owners that it serves
--   writer           a statement that wrote to an immediate table's source asks
--   only_once        make one try at applying the changes, outside any subtransaction
--   replace          in that try, delete and insert rows that would be updated in place
--   periodic         the proxy knows of no write that the key logs lack
--
-- The frontier is a snapshot, which says nothing of the refreshing transaction's own log rows. So those
-- that are there are stamped with the `step` that the transaction has reached. Later ones get a higher
-- step, or none.
CREATE FUNCTION freshet.maintain(d freshet.definitions, path text, options text[], OUT action text,
                                 OUT sizes integer[], OUT wants_trim boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = auto AS $$
DECLARE
    started timestamptz := clock_timestamp();
    restarted timestamptz;
    took interval; -- applying the changes, or finding them too large and then recomputing
    wasted interval;
    slow interval; -- past this, a refresh can afford to look at the sizes of all its tables
    one_snapshot boolean := current_setting('transaction_isolation') NOT LIKE 'read %';
    was_writing text := current_setting('freshet.writing', true);
    mid_write boolean := 'mid_write' = ANY (options);
    p freshet.programs;
    g freshet.progress;
    here text := freshet.cluster_id();
    inspected pg_snapshot := pg_current_snapshot();
    hashes record;
    fits boolean;
    unproven boolean := false;
    keys_version text;
    latest record;
    conclusive boolean := true;
    uncaptured oid[] := '{}'; -- the tables whose changes the logs may lack; NULL if any may
    newer text[];
    compared_all boolean;
    idle boolean;
    seen pg_snapshot;
    lost boolean;
    leaves boolean; -- the recomputation is to leave the state stale
    consumed bigint;
    tried freshet.apply_result;
    costly freshet.costly_change;
    has_written boolean := pg_current_xact_id_if_assigned() IS NOT NULL;
    step bigint;
    ignored text; -- an assignment is cheaper than PERFORM, which starts the executor
BEGIN
    -- Fails at once in a transaction that is older than the last refresh.
    SELECT * INTO g FROM freshet.own_progress
    WHERE (owner, owner_schema, prefix, cluster_id) = (d.owner, d.owner_schema, d.prefix, here) FOR NO KEY UPDATE;
    SELECT * INTO p FROM freshet.programs
    WHERE (owner, owner_schema, prefix, cluster_id) = (d.owner, d.owner_schema, d.prefix, here);
    lost := g.state_lost IS NOT FALSE;
    -- Only the stages would notice stored text such as 'now': see schema_clock_text.sql.
    IF p.parses_dates AND (lost OR p.effective_mode = 'full') THEN
        options := array_append(options, 'full');
    END IF;
    hashes := freshet.fingerprint(d, p);
    slow := interval '5 ms' + interval '0.1 ms' * cardinality(hashes.descendants);
    fits := p.schema_hash IS NOT DISTINCT FROM hashes.schema_hash;
    -- Constraints need not hold in the middle of a statement, or of the rows that an old snapshot sees.
    IF fits AND p.constraints <> '{}' THEN
        IF mid_write THEN
            unproven := true;
        ELSIF one_snapshot AND has_written AND 'scheduled' <> ALL (options) THEN
            unproven := freshet.sees_broken_constraint(p);
        END IF;
        IF NOT unproven AND p.foreign_keys <> '{}' THEN
            keys_version := freshet.foreign_key_version(p);
            fits := freshet.check_foreign_keys(d, p, g, hashes.storage_hash, keys_version);
        END IF;
    END IF;
    IF 'compile' = ANY (options) AND NOT fits THEN
        action := 'stale';
        RETURN;
    ELSIF p.parents <> '{}' AND p.effective_mode <> 'immediate'
          AND NOT freshet.is_aligned(d, p, g, options) THEN
        action := 'unaligned';
        RETURN;
    ELSIF 'optimize' = ANY (options) AND p.effective_mode = 'differential'
          AND ('full' = ANY (options) OR g.last_duration > slow OR g.number % 16 = 0) THEN
        IF freshet.note_outgrown(d, p, g, 'full' = ANY (options)) THEN
            action := 'outgrown';
            RETURN;
        END IF;
    END IF;

    -- The setting tells the hidden tables' triggers that these rows are no copies: see schema_copies.sql.
    ignored := set_config('freshet.writing', 'on', true);
    IF g.owner IS NULL THEN
        PERFORM freshet.start_progress(d);
        SELECT d.owner, d.owner_schema, d.prefix INTO g.owner, g.owner_schema, g.prefix;
    END IF;
    step := freshet.begin_writing(d);
    IF fits AND NOT unproven THEN
        IF p.has_table_code OR p.path <> 'pg_catalog, pg_temp' THEN
            PERFORM freshet.require_safe_program(d);
        END IF;
        IF has_written AND p.logs <> '{}' THEN
            EXECUTE format('SELECT %I.%I($1)', d.owner_schema, d.prefix || '$stamp') USING step;
        END IF;
        IF NOT hashes.is_saved THEN
            latest := freshet.reinspect(d, p, g);
            SELECT (latest.s).storage_hash, (latest.s).stamps, (latest.s).descendants, latest.moved, latest.conclusive
            INTO hashes.storage_hash, hashes.stamps, hashes.descendants, uncaptured, conclusive;
        ELSIF g.storage_hash IS DISTINCT FROM hashes.storage_hash THEN
            uncaptured := NULL;
        END IF;
        g.storage_hash := hashes.storage_hash;
        IF 'full' <> ALL (options) AND p.tracked AND g.snapshot IS NOT NULL AND uncaptured IS NOT NULL
           AND NOT mid_write THEN
            IF NOT freshet.logs_every_write(p) THEN
                uncaptured := uncaptured
                              || freshet.sources_to_compare(p, g.stamps, hashes.stamps, 'keys_only' = ANY (options));
            END IF;
            IF g.costly_changes <> '{}' AND d.refresh_mode = 'auto' THEN
                costly := freshet.find_costly_change(p, g);
            END IF;
            restarted := clock_timestamp();
            IF p.effective_mode <> 'full' AND NOT lost THEN
                IF costly.skips > 0 IS NOT TRUE THEN
                    IF p.key_columns <> '{}' AND pg_relation_filenode(p.key_index) IS NULL THEN
                        p.key_index := freshet.index_rows(d, p);
                        restarted := clock_timestamp();
                    END IF;
                    tried := freshet.try_changes(d, p, g, step, inspected, hashes.descendants, uncaptured, options);
                    action := tried.action;
                    sizes := tried.sizes;
                    consumed := tried.consumed;
                    seen := tried.snapshot;
                    took := CASE WHEN action IS NOT NULL THEN clock_timestamp() - restarted END;
                END IF;
            ELSIF NOT p.uses_clock AND (d.refresh_mode = 'auto' OR 'scheduled' = ANY (options))
                  AND uncaptured = '{}' THEN
                seen := pg_current_snapshot();
                action := CASE WHEN NOT freshet.pending(p, g.snapshot, g.own_xid, g.own_step)
                               THEN 'none' END;
            END IF;
        END IF;
        IF action IS NULL THEN
            leaves := 'full' <> ALL (options)
                      AND freshet.leaves_state(d, p, g, hashes.descendants, costly, tried.too_large);
            wasted := CASE WHEN tried.too_large OR leaves AND costly.skips IS NULL
                           THEN clock_timestamp() - restarted END;
            restarted := clock_timestamp();
            SELECT * INTO seen, lost FROM freshet.recompute_any_key(d, p, step, leaves);
            action := 'full';
            sizes := NULL;
            consumed := NULL;
            PERFORM freshet.note_recomputation(g, p, hashes.descendants, clock_timestamp() - restarted,
                                               tried.too_large, leaves);
            IF costly.skips = 0 OR wasted > greatest('25 ms', (clock_timestamp() - restarted) / 4) THEN
                took := wasted + (clock_timestamp() - restarted);
            END IF;
            IF freshet.storage_changed(d, p, g, inspected) THEN
                seen := NULL;
            END IF;
        ELSIF consumed > 1000 OR 1000 < ANY (sizes) THEN
            PERFORM freshet.note_change(g, consumed, (SELECT max(size) FROM unnest(sizes) size), took);
        END IF;
        IF d.refresh_mode = 'auto' AND (took > '25 ms' OR g.costly_changes <> '{}') THEN
            PERFORM freshet.note_costs(d, p, g, hashes.descendants, costly, took);
        END IF;
        IF p.effective_mode <> 'full' AND (action = 'full' OR clock_timestamp() - started > slow) THEN
            PERFORM freshet.review_plans(d, g, hashes.descendants || freshet.state_tables(p));
        END IF;
        IF p.routines <> '{}' OR action = 'full' THEN
            newer := freshet.newer_code(p);
        ELSIF g.own_xid = pg_current_xact_id() THEN
            newer := g.newer_code;
        END IF;
        -- There is no frontier if the logs lack rows that were seen, or rows that were not.
        IF mid_write OR one_snapshot AND p.compiled_in = pg_current_xact_id() THEN
            seen := NULL;
        END IF;
        IF p.constraints <> '{}' AND NOT one_snapshot AND inspected::text <> pg_current_snapshot()::text THEN
            unproven := seen IS NULL OR (freshet.fingerprint(d, p)).schema_hash <> p.schema_hash
                        OR freshet.was_bypassed(p, keys_version, inspected, step);
        END IF;
    END IF;
    IF NOT fits OR unproven THEN
        PERFORM freshet.rewrite(d, path);
        SELECT 'full', NULL, NULL, NULL INTO action, sizes, consumed, seen;
    ELSIF p.key_columns <> '{}' AND pg_relation_filenode(p.key_index) IS NULL THEN
        PERFORM freshet.index_rows(d, p);
    END IF;
    IF one_snapshot THEN
        ignored := freshet.require_settled(hashes.whole_tables, hashes.partitioned, hashes.is_saved);
    END IF;

    idle := freshet.is_idle(action, g, options, freshet.follows_commits(d));
    IF NOT idle AND 'writer' <> ALL (options) THEN
        ignored := freshet.record_refresh(
            g, coalesce(g.number, 0) + 1, started, action,
            CASE WHEN freshet.has_queue(d.owner_schema, 'counts') THEN consumed + tried.unlogged END,
            'scheduled' = ANY (options), NULL);
    END IF;
    wants_trim := freshet.wants_trim(g, action, consumed, options);
    compared_all := action = 'full' OR 'keys_only' <> ALL (options) OR d.capture <> 'proxy';
    UPDATE freshet.own_progress
    SET snapshot = seen, own_xid = pg_current_xact_id(), own_step = step, newer_code = newer,
        foreign_key_version = keys_version,
        storage_hash = hashes.storage_hash || CASE WHEN conclusive THEN '' ELSE '/inconclusive' END,
        state_lost = lost, writing = NULL, stamps = hashes.stamps, refreshed_at = now(),
        data_as_of = CASE WHEN p.uses_clock THEN now()
                          WHEN NOT compared_all THEN data_as_of
                          WHEN p.parents = '{}' THEN now()
                          ELSE least(now(), freshet.parents_as_of(p)) END,
        compared_at = CASE WHEN compared_all THEN now() ELSE compared_at END,
        bypassed_at = CASE WHEN tried.unlogged > 0 AND 'periodic' = ANY (options) AND hashes.stamps = g.stamps
                                AND NOT p.polled THEN now() ELSE bypassed_at END,
        number = number + (NOT idle)::integer, last_action = CASE WHEN idle THEN last_action ELSE action END,
        last_duration = CASE WHEN idle THEN last_duration ELSE clock_timestamp() - started END,
        error_code = NULL
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix);
    ignored := set_config('freshet.writing', coalesce(was_writing, ''), true);
    IF fits AND seen IS NOT NULL AND freshet.suits_fast_path(p) THEN
        ignored := freshet.prepare_fast_path(d);
    END IF;
END $$;

-- Gives a stream table a progress row with no frontier.
CREATE FUNCTION freshet.start_progress(d freshet.definitions) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO freshet.own_progress (owner, owner_schema, prefix) VALUES (d.owner, d.owner_schema, d.prefix)
    ON CONFLICT (owner, owner_schema, prefix) DO UPDATE
    SET cluster_id = excluded.cluster_id, snapshot = NULL, writing = NULL;
END;
