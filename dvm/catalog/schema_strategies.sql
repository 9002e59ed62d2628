-- The two strategies that bring a stream table up to date. The compiler writes their bodies:
-- <prefix>$apply applies the logged changes, and <prefix>$recompute starts afresh.

-- INSERT never runs its query in parallel, but a function that it reads may.
CREATE FUNCTION freshet.in_parallel(row_type anyelement, query text) RETURNS SETOF anyelement
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE query;
END $$;

-- In READ COMMITTED, statements agree only if no writer committed among them. The writer of a source
-- without triggers may leave no trace, so there any commit counts.
CREATE FUNCTION freshet.has_concurrent_commit(p freshet.programs, snapshot pg_snapshot, step bigint)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN current_setting('transaction_isolation') LIKE 'read %'
           AND (NOT freshet.logs_every_write(p) AND snapshot::text <> pg_current_snapshot()::text
                OR freshet.pending(p, snapshot, pg_current_xact_id(), step));
END $$;

-- Nor may a table have been truncated, or a partition attached, since the refresh `inspected` them.
CREATE FUNCTION freshet.storage_changed(d freshet.definitions, p freshet.programs, g freshet.progress,
                                        inspected pg_snapshot)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN current_setting('transaction_isolation') LIKE 'read %' AND inspected::text <> pg_current_snapshot()::text
           AND (freshet.fingerprint(d, p)).storage_hash <> g.storage_hash;
END $$;

CREATE TYPE freshet.apply_result AS (
    action text,               -- NULL if the table must be recomputed instead
    sizes integer[],           -- of each stage's delta
    consumed bigint,           -- the logged rows
    unlogged bigint,           -- and those that a comparison found
    snapshot pg_snapshot,
    concurrent_commit boolean, -- the result is to be thrown away
    too_large boolean
);

-- One try at applying the logged changes.
CREATE FUNCTION freshet.apply_changes(d freshet.definitions, p freshet.programs, g freshet.progress, step bigint,
                                      inspected pg_snapshot, budget bigint, most bigint, in_place boolean,
                                      consolidate boolean, uncaptured oid[], OUT tried freshet.apply_result)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    tried.snapshot := pg_current_snapshot();
    EXECUTE format('SELECT * FROM %I.%I($1, $2, $3, $4, $5, $6, $7, false, $8, NULL)',
                   d.owner_schema, d.prefix || '$apply')
    INTO tried.action, tried.sizes, tried.consumed, tried.unlogged
    USING g.snapshot, g.own_xid, g.own_step, budget, most, in_place, consolidate, uncaptured;
    IF current_setting('transaction_isolation') LIKE 'read %' AND inspected::text <> pg_current_snapshot()::text THEN
        tried.concurrent_commit := freshet.has_concurrent_commit(p, tried.snapshot, step)
                                   OR freshet.storage_changed(d, p, g, inspected);
    END IF;
END $$;

-- Whether the logged changes would exceed a budget. This works on stale state too: it stops short of the stream table,
-- and is undone.
CREATE FUNCTION freshet.fans_out(d freshet.definitions, g freshet.progress, budget bigint, most bigint) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('SELECT %s($1, $2, $3, $4, $5, true, false, true, ''{}'', NULL)', freshet.object_name(d, 'apply'))
    USING g.snapshot, g.own_xid, g.own_step, budget, most;
    RAISE SQLSTATE 'FR001';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE = 'FR003';
END $$;

-- Tries to apply the logged changes.
-- The first try takes the sources to have their size of the last recomputation, and the logs' rows as they come.
-- With `only_once` there is no other, so that no subtransaction is needed, and an error is the caller's.
CREATE FUNCTION freshet.try_changes(d freshet.definitions, p freshet.programs, g freshet.progress,
                                    step bigint, inspected pg_snapshot, descendants oid[], uncaptured oid[],
                                    options text[])
RETURNS freshet.apply_result LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    only_once boolean := 'only_once' = ANY (options);
    is_sized boolean := NOT freshet.logs_every_write(p) OR uncaptured <> '{}';
    budget record := freshet.budget(d, g, CASE WHEN is_sized THEN freshet.estimate_rows(descendants)
                                               ELSE g.full_rows END);
    larger record;
    in_place boolean := 'replace' <> ALL (options);
    consolidate boolean := false;
    started timestamptz := clock_timestamp();
    races integer := 0;
    tried freshet.apply_result;
    too_large boolean;
BEGIN
    IF is_sized THEN
        -- A partition that comes or goes costs its own rows either way. A source without triggers has no logged rows.
        budget.most := CASE WHEN uncaptured <@ freshet.copied_sources(p)
                            THEN greatest(budget.most, 20000, 2 * budget.logged) ELSE freshet.most_rows() END;
    END IF;
    LOOP
        IF only_once THEN
            tried := freshet.apply_changes(d, p, g, step, inspected, budget.logged, budget.most, in_place, consolidate,
                                           uncaptured);
            EXIT WHEN tried.concurrent_commit;
            RETURN tried;
        END IF;
        BEGIN
            tried := freshet.apply_changes(d, p, g, step, inspected, budget.logged, budget.most, in_place, consolidate,
                                           uncaptured);
            IF tried.concurrent_commit THEN
                RAISE SQLSTATE 'FR002';
            END IF;
            RETURN tried;
        EXCEPTION
        -- A try may fall between two commits yet. That is worth up to half the time of a recomputation.
        WHEN SQLSTATE 'FR002' THEN
            races := races + 1;
            EXIT WHEN races >= 3 AND (clock_timestamp() < started + g.full_seconds * interval '0.5 s') IS NOT TRUE;
        WHEN SQLSTATE 'FR003' THEN
            larger := freshet.budget(d, g, freshet.estimate_rows(descendants));
            too_large := larger.logged < 1.5 * budget.logged AND larger.most < 1.5 * budget.most;
            EXIT WHEN too_large;
            budget := larger;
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
            EXIT WHEN consolidate;
            consolidate := true;
        END;
    END LOOP;
    tried := NULL;
    tried.too_large := too_large;
    RETURN tried;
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
    PERFORM set_config('freshet.source_bytes', sum(pg_relation_size(descendant))::text, true)
    FROM unnest(freshet.descendants(p.sources)) descendant;
    IF p.effective_mode <> 'full' AND NOT skip_stages THEN
        BEGIN
            PERFORM freshet.run_recompute(d, false);
            IF NOT freshet.has_concurrent_commit(p, snapshot, step) THEN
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
