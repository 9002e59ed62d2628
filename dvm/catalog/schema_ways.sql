-- The two ways to bring a stream table up to date. The compiler writes their bodies:
-- home."stem$apply" applies the logged changes, and home."stem$recompute" starts afresh.

-- INSERT never runs its query in parallel, but a function that it reads may.
CREATE FUNCTION freshet.in_parallel(row_type anyelement, query text) RETURNS SETOF anyelement
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE query;
END $$;

-- In READ COMMITTED, statements agree only if no writer committed among them. A shadowed source's
-- writer may leave no trace, so there any commit counts.
CREATE FUNCTION freshet.is_overtaken(p freshet.programs, snapshot pg_snapshot, step bigint)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN current_setting('transaction_isolation') LIKE 'read %'
           AND (p.shadowed <> '{}' AND snapshot::text <> pg_current_snapshot()::text
                OR freshet.pending(p, snapshot, pg_current_xact_id(), step));
END $$;

-- Nor may a table have been truncated, or a partition attached, since the refresh `surveyed` them.
CREATE FUNCTION freshet.storage_changed(d freshet.definitions, p freshet.programs, g freshet.progress,
                                        surveyed pg_snapshot)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN current_setting('transaction_isolation') LIKE 'read %' AND surveyed::text <> pg_current_snapshot()::text
           AND (freshet.fingerprint(d, p)).storage <> g.storage;
END $$;

-- One try at applying the logged changes. The result is to be thrown away if it was `overtaken`.
CREATE FUNCTION freshet.apply_changes(d freshet.definitions, p freshet.programs, g freshet.progress, step bigint,
                                      surveyed pg_snapshot, budget bigint, most bigint, in_place boolean,
                                      careful boolean, doubted oid[],
                                      OUT action text, OUT sizes integer[], OUT consumed bigint,
                                      OUT unlogged bigint, OUT snapshot pg_snapshot, OUT overtaken boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    snapshot := pg_current_snapshot();
    -- After a slow refresh, either planning is a small part of the cost, or a cached plan was bad.
    EXECUTE format('SELECT * FROM %I.%I($1, $2, $3, $4, $5, $6, $7, $8, $9)', d.home, d.stem || '$apply')
    INTO action, sizes, consumed, unlogged
    USING g.snapshot, g.own_xid, g.own_step, budget, most, in_place, careful,
          g.last_action = 'full' OR g.last_duration < '50 ms', doubted;
    overtaken := current_setting('transaction_isolation') LIKE 'read %'
                 AND surveyed::text <> pg_current_snapshot()::text;
    IF overtaken THEN
        overtaken := freshet.is_overtaken(p, snapshot, step) OR freshet.storage_changed(d, p, g, surveyed);
    END IF;
END $$;

-- Tries to apply the logged changes. Returns no action if the table must be recomputed instead.
-- The first try takes the change to be small, and takes the logs' rows as they come.
-- With `only_once` there is no other, so that no subtransaction is needed, and an error is the caller's.
CREATE FUNCTION freshet.try_changes(d freshet.definitions, p freshet.programs, g freshet.progress,
                                    step bigint, surveyed pg_snapshot, members oid[], doubted oid[],
                                    wishes text[], OUT action text,
                                    OUT sizes integer[], OUT consumed bigint, OUT unlogged bigint,
                                    OUT snapshot pg_snapshot)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    only_once boolean := 'only_once' = ANY (wishes);
    small boolean := p.shadowed = '{}' AND doubted = '{}' AND NOT only_once;
    budget bigint := 1000;
    most bigint := 20000;
    in_place boolean := 'replace' <> ALL (wishes);
    careful boolean := false;
    races integer := 0;
    overtaken boolean;
BEGIN
    LOOP
        IF NOT small THEN
            SELECT * INTO budget, most FROM freshet.budget(d, g, members);
            -- A partition that comes or goes costs its own rows either way.
            most := CASE WHEN doubted <@ p.shadowed THEN most ELSE freshet.most_rows() END;
        END IF;
        IF only_once THEN
            SELECT * INTO action, sizes, consumed, unlogged, snapshot, overtaken
            FROM freshet.apply_changes(d, p, g, step, surveyed, budget, most, in_place, careful, doubted);
            EXIT WHEN overtaken;
            RETURN;
        END IF;
        BEGIN
            SELECT * INTO action, sizes, consumed, unlogged, snapshot, overtaken
            FROM freshet.apply_changes(d, p, g, step, surveyed, budget, most, in_place, careful, doubted);
            IF overtaken THEN
                RAISE SQLSTATE 'FR002';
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
EXCEPTION
WHEN unique_violation OR exclusion_violation THEN
    EXECUTE sql USING false, direct;
WHEN insufficient_privilege THEN
    IF SQLERRM !~ 'security-(restricted|definer)' OR current_setting('freshet.running_job', true) <> '' IS NOT TRUE THEN
        RAISE;
    END IF;
    RAISE insufficient_privilege USING MESSAGE = SQLERRM, DETAIL = format(
        'The server forbids that to the triggers and functions of stream table %1$s while another role refreshes it,'
        ' lest they gain that role''s rights. Do without it, or have role %2$s refresh the table itself: make that'
        ' the service role, or set schedule = ''manual'' and run REFRESH logged in as %2$s.',
        d.stream_table, d.owner::regrole);
END $$;

-- Recomputes the stages and the table. Where the stages cannot be trusted, the query alone is.
CREATE FUNCTION freshet.recompute(d freshet.definitions, p freshet.programs, step bigint, skip_stages boolean,
                                  OUT snapshot pg_snapshot, OUT state_lost boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET application_name = 'freshet' AS $$
BEGIN
    PERFORM freshet.delete_copied_rows(p);
    snapshot := pg_current_snapshot();
    state_lost := skip_stages;
    PERFORM set_config('freshet.source_bytes', sum(pg_relation_size(member))::text, true)
    FROM unnest(freshet.members(p.sources)) member;
    IF p.effective_mode <> 'full' AND NOT skip_stages THEN
        BEGIN
            PERFORM freshet.run_recompute(d, false);
            IF NOT freshet.is_overtaken(p, snapshot, step) THEN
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
