-- refresh_mode = 'immediate'. A writer locks those tables before each statement on a source, and
-- refreshes when the outermost such statement ends: until then the logs lack rows that the sources have.

-- The caller's immediate stream tables that read any of these logs.
CREATE FUNCTION freshet.immediate_readers(in_schema name, of_logs name[]) RETURNS name[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(SELECT prefix FROM freshet.programs
                 WHERE (owner, owner_schema) = (quote_ident(current_user)::regrole, in_schema)
                   AND effective_mode = 'immediate' AND logs && of_logs ORDER BY prefix);
END $$;

-- Refreshes a table inside a write. One whose program no longer fits is left behind for the scheduler.
CREATE FUNCTION freshet.call_for_writer(in_schema name, of_prefix name, relation oid, options text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wants_trim boolean;
BEGIN
    EXECUTE format('SELECT wants_trim FROM %I.%I($1, $2)', in_schema, of_prefix || '$refresh')
    INTO wants_trim USING freshet.definition(relation), '{compile,writer}' || options;
    IF wants_trim THEN
        PERFORM freshet.trim(in_schema, ARRAY[of_prefix]);
    END IF;
END $$;

-- Whether that would succeed. It is undone either way.
CREATE FUNCTION freshet.would_refresh(owner_schema name, prefix name, relation oid, options text[]) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM freshet.call_for_writer(owner_schema, prefix, relation, options);
    RAISE SQLSTATE 'FR004';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE = 'FR004';
END $$;

-- A write has gone through without the table. Unless a migration explains that, it must be made known.
CREATE FUNCTION freshet.note_left_behind(d freshet.definitions, code text) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state record := freshet.state(d);
BEGIN
    IF freshet.breakage(d) IS NULL AND NOT freshet.is_left_behind(d, state.p, state.g) THEN
        UPDATE freshet.own_progress SET error_code = code
        WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix) AND error_code IS NULL;
        RAISE WARNING 'stream table % lacks this write', d.stream_table USING
            DETAIL = format('Its refresh fails with SQLSTATE %s.', code), HINT = 'See freshet.health.';
    END IF;
END $$;

-- As freshet.call_for_writer(), but a missing object or right does not fail the write.
CREATE FUNCTION freshet.try_for_writer(owner_schema name, prefix name, relation oid) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM freshet.call_for_writer(owner_schema, prefix, relation, '{}');
EXCEPTION
WHEN syntax_error_or_access_rule_violation OR object_not_in_prerequisite_state OR invalid_schema_name THEN
    PERFORM freshet.note_left_behind(d, SQLSTATE) FROM freshet.definitions d WHERE stream_table = relation;
WHEN transaction_rollback OR insufficient_resources THEN
    RAISE;
-- The query's own errors can quote rows.
WHEN OTHERS THEN
    IF pg_has_role(coalesce(nullif(current_setting('role'), 'none'), session_user), current_user, 'USAGE')
    THEN
        RAISE;
    END IF;
    RAISE USING ERRCODE = SQLSTATE,
        MESSAGE = format('the query of stream table %s fails after this change', relation::regclass),
        DETAIL = format('The cause is shown to role %I.', current_user);
END $$;

-- Catching errors takes subtransactions. The server caches 64 of a transaction's, and past that every
-- session's reads slow down. One that is undone does not count, so after a few refreshes each is first
-- tried and undone, and then made with none. A writer that changes the count changes only the cost.
CREATE FUNCTION freshet.refresh_for_writer(in_schema name, of_prefix name) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    relation oid := (SELECT stream_table FROM freshet.own_programs
                     WHERE (owner, owner_schema, prefix) = (quote_ident(current_user)::regrole, in_schema, of_prefix));
    tally text := coalesce(current_setting('freshet.refreshes', true), '');
    options text[];
    fast freshet.refresh_result;
BEGIN
    IF length(tally) < 8 THEN
        tally := set_config('freshet.refreshes', tally || 'x', true);
        fast := (freshet.refresh_fast(ARRAY[relation], '{writer}'))[1];
        IF fast.wants_trim THEN
            PERFORM freshet.trim(in_schema, ARRAY[of_prefix]);
        END IF;
        IF fast.relation IS NOT NULL THEN
            RETURN;
        END IF;
    ELSE
        FOR options IN VALUES ('{only_once}'), ('{only_once,replace}') LOOP
            IF freshet.would_refresh(in_schema, of_prefix, relation, options) THEN
                PERFORM freshet.call_for_writer(in_schema, of_prefix, relation, options);
                RETURN;
            END IF;
        END LOOP;
    END IF;
    PERFORM freshet.try_for_writer(in_schema, of_prefix, relation);
END $$;

-- Adds to the depth of an owner schema's open statements, and to their logs or with NULL clears those.
-- It reads no index, so that serializable writers of different tables do not conflict here.
CREATE FUNCTION freshet.count_write(in_schema name, change integer, more name[]) RETURNS freshet.own_open_writes
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    counted freshet.own_open_writes;
BEGIN
    INSERT INTO freshet.own_open_writes AS w (owner, owner_schema, depth, logs)
    VALUES (quote_ident(current_user)::regrole, in_schema, greatest(change, 0), coalesce(more, '{}'))
    ON CONFLICT (xid, owner, owner_schema) DO UPDATE
    SET depth = greatest(w.depth + change, 0),
        logs = CASE WHEN more IS NULL THEN '{}' WHEN w.logs @> more THEN w.logs ELSE w.logs || more END
    RETURNING * INTO counted;
    RETURN counted;
END $$;

CREATE FUNCTION freshet.close_write(place tid) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM freshet.open_writes WHERE ctid = place AND depth = 0 AND logs = '{}';
END $$;

-- The setting that says that a replica's rows in a log have queued their event.
CREATE FUNCTION freshet.queued_setting(owner_schema name, log name) RETURNS text LANGUAGE sql IMMUTABLE
RETURN 'freshet.queued_' || left(md5(owner_schema || '.' || log), 12);

-- Called by a source's triggers, as the owner of the log. The writer may not be shown debugging
-- messages, which can quote rows.
CREATE FUNCTION freshet.around_write(owner_schema name, log name, timing text, level text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = notice AS $$
DECLARE
    writes freshet.own_open_writes;
    prefix name;
    prefixes name[];
    ignored text;
BEGIN
    IF timing = 'BEFORE' THEN
        FOREACH prefix IN ARRAY freshet.immediate_readers(owner_schema, ARRAY[log]) LOOP
            ignored := freshet.lock_stream_table(owner_schema, prefix);
        END LOOP;
        writes := freshet.count_write(owner_schema, 1, '{}');
        RETURN;
    ELSIF level = 'ROW' THEN
        ignored := set_config(freshet.queued_setting(owner_schema, log), '', true);
    END IF;

    writes := freshet.count_write(owner_schema, -(level = 'STATEMENT')::integer, ARRAY[log]);
    -- A refresh writes to its table, which may be a source too. That waits for the next round.
    WHILE writes.depth = 0 AND writes.logs <> '{}' LOOP
        prefixes := freshet.immediate_readers(owner_schema, writes.logs);
        writes := freshet.count_write(owner_schema, 1, NULL);
        FOREACH prefix IN ARRAY prefixes LOOP
            IF freshet.lock_stream_table(owner_schema, prefix) THEN
                PERFORM freshet.refresh_for_writer(owner_schema, prefix);
            END IF;
        END LOOP;
        writes := freshet.count_write(owner_schema, -1, '{}');
    END LOOP;
    IF writes.depth = 0 THEN
        PERFORM freshet.close_write(writes.place);
    END IF;
END $$;

-- Waits for the transactions that are now writing to a table's sources, and so may not know of it.
CREATE FUNCTION freshet.outwait_writers(d freshet.definitions) RETURNS interval LANGUAGE sql
RETURN freshet.await_writers(freshet.descendants(((freshet.state(d)).p).sources), '10 seconds');

-- Takes the locks that installing capture needs, where the caller may. Once an immediate table is locked it is too
-- late, since writers then wait for it with their own lock on a source.
CREATE FUNCTION freshet.lock_immediate_sources(d freshet.definitions) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sources oid[] := ARRAY(SELECT c.oid FROM freshet.state(d) s JOIN pg_class c ON c.oid = ANY ((s.p).sources)
                           WHERE (s.p).effective_mode = 'immediate' AND relkind IN ('r', 'p')
                             AND has_schema_privilege(relnamespace, 'USAGE')
                             AND has_table_privilege(c.oid, 'UPDATE, DELETE'));
BEGIN
    PERFORM freshet.stop_vacuum(sources);
    PERFORM freshet.when_unlocked(sources, ARRAY(SELECT format('LOCK %s IN SHARE ROW EXCLUSIVE MODE', source::regclass)
                                                 FROM unnest(sources) source), freshet.lock_wait_limit());
END $$;
