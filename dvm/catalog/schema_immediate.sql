-- refresh_mode = 'immediate'. A writer takes its turn before each statement on a source, and
-- refreshes when the outermost such statement ends: until then the logs lack rows that the sources have.

-- The caller's immediate stream tables that read any of these logs.
CREATE FUNCTION freshet.immediate_readers(in_home name, of_logs name[]) RETURNS name[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(SELECT stem FROM freshet.programs
                 WHERE (owner, home) = (quote_ident(current_user)::regrole, in_home)
                   AND effective_mode = 'immediate' AND logs && of_logs ORDER BY stem);
END $$;

-- Returns false if the table has been dropped.
CREATE FUNCTION freshet.take_turn(home name, stem name) RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('LOCK %I.%I IN EXCLUSIVE MODE', home, stem || '$lock');
    RETURN true;
EXCEPTION WHEN undefined_table THEN
    RETURN false;
END $$;

-- A table whose program no longer fits is left behind for the scheduler, and the write goes through.
CREATE FUNCTION freshet.refresh_for_writer(in_home name, of_stem name) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    relation oid := (SELECT stream_table FROM freshet.own_programs
                     WHERE (owner, home, stem) = (quote_ident(current_user)::regrole, in_home, of_stem));
    wants_trim boolean;
BEGIN
    EXECUTE format('SELECT wants_trim FROM %I.%I($1, ''{compile,writer}'')', in_home, of_stem || '$refresh')
    INTO wants_trim USING freshet.definition(relation);
    IF wants_trim THEN
        PERFORM freshet.trim(in_home, ARRAY[of_stem]);
    END IF;
EXCEPTION
WHEN syntax_error_or_access_rule_violation OR object_not_in_prerequisite_state THEN
    RETURN;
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

-- Called by a source's triggers, as the owner of the home.
CREATE FUNCTION freshet.around_write(home name, log name, timing text, level text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    depth_setting text := freshet.depth_setting(home);
    owed_setting text := depth_setting || '_owed';
    depth integer := coalesce(nullif(current_setting(depth_setting, true), ''), '0');
    owed name[] := coalesce(nullif(current_setting(owed_setting, true), ''), '{}');
    stem name;
    ignored text;
BEGIN
    IF timing = 'BEFORE' THEN
        FOREACH stem IN ARRAY freshet.immediate_readers(home, ARRAY[log]) LOOP
            ignored := freshet.take_turn(home, stem);
        END LOOP;
        ignored := set_config(depth_setting, (depth + 1)::text, true);
        RETURN;
    END IF;

    owed := array_remove(owed, log) || log;
    depth := greatest(depth - (level = 'STATEMENT')::integer, 0);
    -- A refresh writes to its table, which may be a source too. That is then owed, and not nested.
    WHILE depth = 0 AND owed <> '{}' LOOP
        ignored := set_config(depth_setting, '1', true) || set_config(owed_setting, '', true);
        FOREACH stem IN ARRAY freshet.immediate_readers(home, owed) LOOP
            IF freshet.take_turn(home, stem) THEN
                PERFORM freshet.refresh_for_writer(home, stem);
            END IF;
        END LOOP;
        owed := coalesce(nullif(current_setting(owed_setting), ''), '{}');
    END LOOP;
    ignored := set_config(depth_setting, depth::text, true) || set_config(owed_setting, owed::text, true);
END $$;

-- The setting that counts the statements in progress on a home's sources.
CREATE FUNCTION freshet.depth_setting(home name) RETURNS text LANGUAGE sql IMMUTABLE
RETURN 'freshet.depth_' || left(md5(home), 12);

-- Waits for the transactions that are now writing to a table's sources, and so may not know of it.
CREATE FUNCTION freshet.outwait_writers(d freshet.definitions) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deadline timestamptz := clock_timestamp() + interval '10 seconds';
    sources oid[] := freshet.members(((freshet.state(d)).p).sources);
    writers text[];
BEGIN
    LOOP
        writers := ARRAY(SELECT virtualtransaction FROM pg_locks
                         WHERE relation = ANY (sources) AND mode = 'RowExclusiveLock' AND granted
                           AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
                           AND (writers IS NULL OR virtualtransaction = ANY (writers)));
        EXIT WHEN writers = '{}' OR clock_timestamp() > deadline;
        PERFORM pg_sleep(0.01);
    END LOOP;
END $$;
