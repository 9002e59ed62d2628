-- The part of a refresh that is the same for every stream table. The compiler writes the rest:
-- home."stem$apply" applies the logged changes, and home."stem$recompute" starts afresh.

CREATE FUNCTION freshet.find(relation regclass) RETURNS freshet.definitions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    d freshet.definitions;
BEGIN
    SELECT * INTO d FROM freshet.definitions WHERE stream_table = relation;
    IF NOT FOUND THEN
        IF (SELECT relkind FROM pg_class WHERE oid = relation) = 'm' THEN
            RAISE wrong_object_type USING MESSAGE = format('%s is not a stream table', relation),
                HINT = 'It is a materialized view. Run freshet advise for a script that converts it.';
        END IF;
        RAISE wrong_object_type USING MESSAGE = format('%s is not a stream table', relation);
    END IF;
    RETURN d;
END $$;

-- A stream table that the caller may act on.
CREATE FUNCTION freshet.definition(relation regclass) RETURNS freshet.definitions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d freshet.definitions := freshet.find(relation);
BEGIN
    IF NOT pg_has_role(d.owner, 'USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('must be owner of stream table %s', relation);
    END IF;
    RETURN d;
END $$;

-- Why a stream table cannot be refreshed at all, or NULL.
CREATE FUNCTION freshet.breakage(d freshet.definitions) RETURNS text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                   WHERE c.relname = (d.stem || '$query')::name AND n.nspname = d.home) THEN
        RETURN 'Something that its query uses was dropped with CASCADE.';
    ELSIF (SELECT relowner FROM pg_class WHERE oid = d.stream_table) <> d.owner THEN
        RETURN format('It was made by role %s, and now has another owner.', d.owner::regrole);
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION freshet.require_whole(d freshet.definitions) RETURNS void LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    breakage text := freshet.breakage(d);
BEGIN
    IF breakage IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('stream table %s is broken', d.stream_table),
            DETAIL = breakage, HINT = 'freshet.health has the remedy.';
    END IF;
END $$;

-- A stream table's program and progress, or NULLs where a restore has made them meaningless.
CREATE FUNCTION freshet.state(d freshet.definitions, OUT p freshet.programs, OUT g freshet.progress)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    here text := freshet.witness();
BEGIN
    SELECT * INTO p FROM freshet.programs
    WHERE (owner, home, stem, witness) = (d.owner, d.home, d.stem, here);
    SELECT * INTO g FROM freshet.progress
    WHERE (owner, home, stem, witness) = (d.owner, d.home, d.stem, here);
END $$;

-- Gives a stream table the index by which changes find its rows, unless it has one.
CREATE FUNCTION freshet.index_rows(d freshet.definitions, p freshet.programs) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    hash text := (SELECT format('hash_record_extended(ROW(%s), (0)::bigint)',
                                string_agg(quote_ident(attname), ', ' ORDER BY attnum))
                  FROM pg_attribute WHERE attrelid = d.stream_table AND attnum = ANY (p.key_columns));
BEGIN
    FOR made IN 0 .. 1 LOOP
        UPDATE freshet.own_programs SET key_index = indexrelid FROM pg_index
        WHERE (owner, home, stem) = (d.owner, d.home, d.stem) AND indrelid = d.stream_table
          AND indisvalid AND indpred IS NULL AND pg_get_expr(indexprs, indrelid) = hash;
        EXIT WHEN FOUND OR made = 1;
        EXECUTE format('CREATE INDEX ON %s (%s)', d.stream_table, hash);
    END LOOP;
END $$;

-- INSERT never runs its query in parallel, but a function that it reads may.
CREATE FUNCTION freshet.in_parallel(row_type anyelement, query text) RETURNS SETOF anyelement
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE query;
END $$;

-- In READ COMMITTED, statements agree only if no writer committed among them. A shadowed source's
-- writer may leave no trace, so there any commit counts.
CREATE FUNCTION freshet.is_overtaken(p freshet.programs, snapshot pg_snapshot, lsn pg_lsn)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN current_setting('transaction_isolation') LIKE 'read %'
           AND (p.shadowed <> '{}' AND snapshot::text <> pg_current_snapshot()::text
                OR freshet.pending(p, snapshot, pg_current_xact_id(), lsn));
END $$;

-- Tries to apply the logged changes. Returns no action if the table must be recomputed instead.
-- The first try takes the change to be small, and takes the logs' rows as they come.
CREATE FUNCTION freshet.try_changes(d freshet.definitions, p freshet.programs, g freshet.progress,
                                    members oid[], doubted oid[], OUT action text,
                                    OUT sizes integer[], OUT consumed bigint, OUT unlogged bigint,
                                    OUT snapshot pg_snapshot)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    small boolean := p.shadowed = '{}';
    budget bigint := 1000;
    most bigint := 20000;
    in_place boolean := true;
    careful boolean := false;
    races integer := 0;
    lsn pg_lsn := pg_current_wal_insert_lsn();
BEGIN
    LOOP
        IF NOT small THEN
            SELECT * INTO budget, most FROM freshet.budget(d, g, members);
        END IF;
        BEGIN
            snapshot := pg_current_snapshot();
            -- After a slow refresh, either planning is a small part of the cost, or a cached plan was bad.
            EXECUTE format('SELECT * FROM %I.%I($1, $2, $3, $4, $5, $6, $7, $8, $9)', d.home, d.stem || '$apply')
            INTO action, sizes, consumed, unlogged
            USING g.snapshot, g.own_xid, g.own_lsn, budget, most, in_place, careful,
                  g.last_action = 'full' OR g.last_duration < '50 ms', doubted;
            IF current_setting('transaction_isolation') LIKE 'read %' THEN
                IF snapshot::text <> pg_current_snapshot()::text
                   AND (freshet.is_overtaken(p, snapshot, lsn)
                        OR (freshet.fingerprint(d, p)).storage <> g.storage) THEN
                    RAISE SQLSTATE 'FR002';
                END IF;
            END IF;
            RETURN;
        EXCEPTION
        WHEN SQLSTATE 'FR002' THEN
            races := races + 1;
            EXIT WHEN races = 3;
        WHEN SQLSTATE 'FR003' THEN
            EXIT WHEN NOT small;
            small := false;
        -- Updating in place can trip a unique index that the final rows satisfy.
        WHEN unique_violation OR exclusion_violation THEN
            EXIT WHEN NOT in_place;
            in_place := false;
        WHEN transaction_rollback OR lock_not_available OR insufficient_resources THEN
            RAISE;
        -- A rule may have met a row that came and went, or rows that never coexisted. Recomputing
        -- decides whether an error is real.
        WHEN OTHERS THEN
            RAISE DEBUG 'the changes to % failed: %', d.stream_table, SQLERRM;
            EXIT WHEN careful;
            careful := true;
        END;
    END LOOP;
    action := NULL;
END $$;

CREATE FUNCTION freshet.run_recompute(d freshet.definitions, direct boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sql text := format('SELECT %s($1, $2)', freshet.object_name(d, 'recompute'));
BEGIN
    EXECUTE sql USING true, direct;
EXCEPTION WHEN unique_violation OR exclusion_violation THEN
    EXECUTE sql USING false, direct;
END $$;

-- Recomputes the stages and the table. Where the stages cannot be trusted, the query alone is.
CREATE FUNCTION freshet.recompute(d freshet.definitions, p freshet.programs, OUT snapshot pg_snapshot,
                                  OUT state_lost boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET application_name = 'freshet' AS $$
DECLARE
    lsn pg_lsn := pg_current_wal_insert_lsn();
BEGIN
    snapshot := pg_current_snapshot();
    state_lost := false;
    PERFORM set_config('freshet.source_bytes', sum(pg_relation_size(member))::text, true)
    FROM unnest(freshet.members(p.sources)) member;
    IF p.effective_mode <> 'full' THEN
        BEGIN
            PERFORM freshet.run_recompute(d, false);
            IF NOT freshet.is_overtaken(p, snapshot, lsn) THEN
                RETURN;
            END IF;
            RAISE 'a writer committed between the statements';
        EXCEPTION
        WHEN transaction_rollback OR lock_not_available OR insufficient_resources
             OR statement_too_complex THEN
            RAISE;
        -- A stage can fail on a row that the query would never have evaluated.
        WHEN OTHERS THEN
            RAISE DEBUG 'bypassing the stages of %: %', d.stream_table, SQLERRM;
            state_lost := true;
        END;
    END IF;
    PERFORM freshet.run_recompute(d, true);
END $$;

-- The shadowed sources that must be compared whole.
CREATE FUNCTION freshet.doubted(p freshet.programs, before text[], stamps text[], keys_only boolean)
RETURNS oid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(SELECT source FROM unnest(p.shadowed, before, stamps) s (source, was, stamp)
                 WHERE was IS DISTINCT FROM stamp
                    OR (p.polled OR NOT keys_only) AND (SELECT relkind FROM pg_class WHERE oid = source) <> 'm');
END $$;

-- Without a program that fits, the query itself is still right.
CREATE FUNCTION freshet.rewrite(d freshet.definitions, path text) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sql text := format('DELETE FROM ONLY %1$s; INSERT INTO %1$s SELECT * FROM %2$s',
                       d.stream_table, freshet.object_name(d, 'query'));
BEGIN
    PERFORM set_config('search_path', path, true);
    EXECUTE sql;
END $$;

-- Called by home."stem$refresh", with the table's settings in force and its sources locked.
-- `wishes` may hold:
--   full        recompute
--   compile     if the program no longer fits, do nothing and say 'stale'
--   mid_write   the caller's statement has written rows that are yet to be logged
--   keys_only   trust the key logs, and compare no table with its shadow for want of them
--   apart       its parents were refreshed in an earlier transaction
--   scheduled   the scheduler asks
--   tended      a scheduler runs, and trims the logs of the owners that it serves
--   writer      a statement that wrote to an immediate table's source asks
--   periodic    the proxy knows of no write that the key logs lack
CREATE FUNCTION freshet.maintain(d freshet.definitions, path text, wishes text[], OUT action text,
                                 OUT sizes integer[], OUT wants_trim boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = auto AS $$
DECLARE
    started timestamptz := clock_timestamp();
    restarted timestamptz;
    one_snapshot boolean := current_setting('transaction_isolation') NOT LIKE 'read %';
    writing text := current_setting('freshet.writing', true);
    mid_write boolean := 'mid_write' = ANY (wishes);
    p freshet.programs;
    g freshet.progress;
    here text := freshet.witness();
    print record;
    doubted oid[] := '{}';
    unlogged bigint;
    compared boolean;
    idle boolean;
    seen pg_snapshot;
    lost boolean;
    consumed bigint;
    lsn pg_lsn;
BEGIN
    -- Fails at once in a transaction that is older than the last refresh.
    SELECT * INTO g FROM freshet.own_progress
    WHERE (owner, home, stem, witness) = (d.owner, d.home, d.stem, here) FOR NO KEY UPDATE;
    SELECT * INTO p FROM freshet.programs WHERE (owner, home, stem, witness) = (d.owner, d.home, d.stem, here);
    lost := g.state_lost IS NOT FALSE;
    print := freshet.fingerprint(d, p);
    IF (print.storage, print.stamps) IS DISTINCT FROM (g.storage, g.stamps) THEN
        PERFORM freshet.revive_canary();
        print := freshet.fingerprint(d, p);
    END IF;
    lsn := pg_current_wal_insert_lsn();
    IF 'compile' = ANY (wishes) AND p.shape IS DISTINCT FROM print.shape THEN
        action := 'stale';
        RETURN;
    ELSIF p.parents <> '{}' AND p.effective_mode <> 'immediate'
          AND NOT freshet.is_aligned(p, 'apart' = ANY (wishes)) THEN
        action := 'unaligned';
        RETURN;
    END IF;

    PERFORM set_config('freshet.writing', d.stream_table::oid::text, true);
    IF p.shape IS DISTINCT FROM print.shape THEN
        PERFORM freshet.rewrite(d, path);
        action := 'full';
    ELSE
        IF 'full' <> ALL (wishes) AND p.tracked AND g.snapshot IS NOT NULL AND g.storage = print.storage
           AND NOT mid_write THEN
            IF p.effective_mode <> 'full' AND NOT lost THEN
                IF p.shadowed <> '{}' THEN
                    doubted := freshet.doubted(p, g.stamps, print.stamps, 'keys_only' = ANY (wishes));
                END IF;
                SELECT * INTO action, sizes, consumed, unlogged, seen
                FROM freshet.try_changes(d, p, g, print.members, doubted);
            ELSIF NOT p.uses_clock AND d.refresh_mode = 'auto' AND p.shadowed = '{}' THEN
                seen := pg_current_snapshot();
                action := CASE WHEN NOT freshet.pending(p, g.snapshot, g.own_xid, g.own_lsn)
                               THEN 'none' END;
            END IF;
        END IF;
        IF action IS NULL THEN
            restarted := clock_timestamp();
            SELECT * INTO seen, lost FROM freshet.recompute(d, p);
            action := 'full';
            sizes := NULL;
            consumed := NULL;
            PERFORM freshet.note_recomputation(g, p, print.members, clock_timestamp() - restarted);
        ELSIF consumed > 1000 THEN
            PERFORM freshet.note_change(g, consumed, clock_timestamp() - started);
        END IF;
        IF p.key_columns <> '{}' AND pg_relation_filenode(p.key_index) IS NULL THEN
            PERFORM freshet.index_rows(d, p);
        END IF;
        -- There is no frontier if the logs lack rows that were seen, or rows that were not.
        IF mid_write OR one_snapshot AND p.compiled_in = pg_current_xact_id() THEN
            seen := NULL;
        END IF;
    END IF;
    PERFORM set_config('freshet.writing', coalesce(writing, ''), true);
    IF one_snapshot THEN
        PERFORM freshet.require_settled(print.members);
    END IF;

    -- A continuous table that was looked at in vain was not, to its users, refreshed.
    idle := action = 'none' AND 'scheduled' = ANY (wishes) AND g.last_action IS NOT NULL
            AND (d.schedule = 'continuous' OR d.refresh_mode = 'immediate');
    IF NOT idle AND 'writer' <> ALL (wishes) THEN
        PERFORM freshet.record_refresh(d, coalesce(g.number, 0) + 1, started, action, consumed + unlogged,
                                       'scheduled' = ANY (wishes), NULL);
    END IF;

    -- The scheduler trims logs, where there is one. Callers do it only now and then.
    consumed := coalesce(g.untrimmed + consumed, 0);
    wants_trim := action = 'full' OR consumed >= 5000;
    compared := action = 'full' OR 'keys_only' <> ALL (wishes) OR d.capture <> 'proxy';
    IF g.owner IS NULL THEN
        PERFORM freshet.start_progress(d);
    END IF;
    UPDATE freshet.own_progress
    SET snapshot = seen, own_xid = pg_current_xact_id(), own_lsn = lsn, storage = print.storage,
        state_lost = lost, untrimmed = CASE WHEN wants_trim THEN 0 ELSE consumed END,
        stamps = print.stamps, refreshed_at = now(),
        data_as_of = CASE WHEN p.uses_clock THEN now()
                          WHEN NOT compared THEN data_as_of
                          WHEN p.parents = '{}' THEN now()
                          ELSE least(now(), freshet.parents_as_of(p)) END,
        compared_at = CASE WHEN compared THEN now() ELSE compared_at END,
        bypassed_at = CASE WHEN unlogged > 0 AND 'periodic' = ANY (wishes) AND print.stamps = g.stamps
                                AND NOT p.polled THEN now() ELSE bypassed_at END,
        number = number + (NOT idle)::integer, last_action = CASE WHEN idle THEN last_action ELSE action END,
        last_duration = CASE WHEN idle THEN last_duration ELSE clock_timestamp() - started END,
        error_code = NULL
    WHERE (owner, home, stem) = (d.owner, d.home, d.stem);
    IF wants_trim AND 'tended' = ANY (wishes) THEN
        wants_trim := NOT pg_has_role(freshet.service(), d.owner, 'USAGE');
    END IF;
END $$;

-- Gives a stream table a progress row with no frontier.
CREATE FUNCTION freshet.start_progress(d freshet.definitions) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO freshet.own_progress (owner, home, stem) VALUES (d.owner, d.home, d.stem)
    ON CONFLICT (owner, home, stem) DO UPDATE SET witness = excluded.witness, snapshot = NULL;
END;
