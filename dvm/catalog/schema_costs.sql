-- Choosing between applying a change and recomputing, from what each took before. Three things rule a change out:
-- the number of its logged rows, its fan-out, and its likeness to a change that was costly. Every role may read the
-- measurements, so their counts of rows are rounded to powers of two.

CREATE FUNCTION freshet.too_large() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RAISE SQLSTATE 'FR003' USING MESSAGE = 'the change is too large';
END $$;

-- No delta may have more, for the sake of memory.
CREATE FUNCTION freshet.most_rows() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 5000000;

CREATE FUNCTION freshet.estimate_rows(relations oid[]) RETURNS float8 LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT greatest(1, sum(pg_relation_size(oid) / current_setting('block_size')::integer
                                   * CASE WHEN relpages > 0 AND reltuples > 0 THEN reltuples / relpages
                                          ELSE 100 END))
            FROM pg_class WHERE oid = ANY (relations));
END $$;

-- What recomputing would take with `size` rows in the sources. A measurement is trusted up to four times the size at
-- which it was made. Past that it may have been all fixed cost, and a cost for each row is guessed.
CREATE FUNCTION freshet.recomputation_seconds(g freshet.progress, size float8) RETURNS float8 LANGUAGE sql IMMUTABLE
RETURN CASE WHEN size < 4 * g.full_rows THEN g.full_seconds * size / g.full_rows
            ELSE greatest(4 * g.full_seconds, size * 0.0000005) END;

-- The rows of a stage's delta that a refresh gets through in a second. It is guessed until it has been measured.
CREATE FUNCTION freshet.fan_out_rate(g freshet.progress) RETURNS float8 LANGUAGE sql IMMUTABLE
RETURN coalesce(g.fan_out_rate, 250000);

-- Recomputing is taken to be cheaper past `logged` rows in the logs, or `most` in any stage's delta. <prefix>$apply
-- raises `most` to four times the rows that it finds logged. Without a measurement, `logged` is a share of the sources'
-- rows, at first a fifth. It is at least a hundredth, as the measurement may be of a source whose rows cost more than
-- the others'. Outside auto mode, only memory bounds deltas.
CREATE FUNCTION freshet.budget(d freshet.definitions, g freshet.progress, size float8,
                               OUT logged bigint, OUT most bigint)
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    seconds float8 := freshet.recomputation_seconds(g, size);
    even float8 := CASE WHEN size < 4 * g.full_rows THEN seconds * g.delta_rows / g.delta_seconds END;
BEGIN
    logged := freshet.most_rows();
    most := logged;
    IF d.refresh_mode = 'auto' THEN
        logged := least(logged, greatest(1000, size / 100, even,
                                         CASE WHEN even < 4 * g.delta_rows THEN 0 ELSE size * g.untried_share END));
        most := least(most, greatest(5000, seconds * freshet.fan_out_rate(g)));
    END IF;
END $$;

-- The part of a recomputation's time that running only the query would take, judged by counts of rows.
-- A row of the result costs about as much as ten of a source, and a row of state as much as fifteen.
CREATE FUNCTION freshet.guess_query_share(p freshet.programs, size float8) RETURNS float8
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    query_rows float8 := size + 10 * freshet.estimate_rows(ARRAY[p.stream_table]);
BEGIN
    RETURN query_rows / (query_rows + 15 * freshet.estimate_rows(freshet.state_tables(p)));
END $$;

-- Whether a recomputation may run only the query, and leave the stages' state stale. That should save a quarter of
-- its time, by measurement or by guess.
-- A later change pays for rebuilding it, so a continuous table, whose readers would wait for that, keeps its state.
CREATE FUNCTION freshet.may_leave_state(d freshet.definitions, p freshet.programs, g freshet.progress, size float8)
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN d.refresh_mode = 'auto' AND p.effective_mode = 'differential' AND d.schedule <> 'continuous'
           AND freshet.state_tables(p) <> '{}'
           AND least(g.query_share, freshet.guess_query_share(p, size)) < 0.75;
END $$;

-- Whether a recomputation should do so: if its change is like a `costly` one that is being avoided, or is the second in
-- a row that is too large to apply. `too_large` says that an attempt at it has shown that.
CREATE FUNCTION freshet.leaves_state(d freshet.definitions, p freshet.programs, g freshet.progress, descendants oid[],
                                     costly freshet.costly_change, too_large boolean)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    size float8;
    budget record;
BEGIN
    IF (g.snapshot IS NOT NULL AND (costly.skips > 0 OR g.state_lost OR g.too_large_at = g.number)) IS NOT TRUE THEN
        RETURN false;
    END IF;
    size := freshet.estimate_rows(descendants);
    -- Small state can be slow to build too. A run of large changes is the occasion to measure that.
    IF costly.skips IS NULL AND g.query_share IS NULL THEN
        g.query_share := 0;
    END IF;
    IF NOT freshet.may_leave_state(d, p, g, size) THEN
        RETURN false;
    ELSIF costly.skips > 0 OR too_large THEN
        RETURN true;
    END IF;
    budget := freshet.budget(d, g, size);
    IF (SELECT sum(freshet.backlog(l, g, budget.logged + 1)) FROM freshet.trigger_logs(p) l) > budget.logged THEN
        RETURN true;
    END IF;
    -- A costly change is due to be applied again, which needs the state.
    RETURN g.state_lost AND costly.skips IS NULL AND freshet.fans_out(d, g, budget.logged, budget.most);
END $$;

-- Each strategy looks a little cheaper whenever the other is taken, so that it is measured again in time.
-- That comes sooner for changes if none has been measured yet.
-- A first fill has no old rows to compare or delete. That cost is guessed, and is one that a change is spared.
-- If this one chose to leave the state stale, and the last built it from sources of a like size, the two give the
-- query's share. That too fades while it is not measured.
CREATE FUNCTION freshet.note_recomputation(g freshet.progress, p freshet.programs, descendants oid[], took interval,
                                           too_large boolean, left_state boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    measured float8 := greatest(extract(epoch FROM took), 0.0001);
    seconds float8 := measured;
    size float8 := freshet.estimate_rows(descendants);
BEGIN
    IF g.full_seconds IS NULL THEN
        seconds := measured + 0.000002 * freshet.estimate_rows(p.stream_table || freshet.state_tables(p));
    END IF;
    UPDATE freshet.own_progress
    SET full_seconds = seconds, full_rows = size, too_large_at = CASE WHEN too_large THEN g.number + 1 END,
        query_share = CASE WHEN NOT left_state THEN query_share * 0.99
                           WHEN NOT g.state_lost AND size BETWEEN g.full_rows / 2 AND g.full_rows * 2
                           THEN least(1, measured / freshet.recomputation_seconds(g, size)) ELSE query_share END,
        untried_share = least(1, coalesce(untried_share / CASE WHEN delta_rows IS NULL THEN 0.75 ELSE 0.95 END,
                                          0.2 * seconds / measured)),
        delta_seconds = greatest(delta_seconds * 0.95, delta_rows / 10000000),
        fan_out_rate = CASE WHEN fan_out_rate < 250000 THEN fan_out_rate / 0.95 ELSE fan_out_rate END
    WHERE (owner, owner_schema, prefix) = (g.owner, g.owner_schema, g.prefix);
END $$;

-- Measures an applied change of many `logged` rows, or with many in the `largest` delta. A much smaller change says
-- little about large ones, and only makes their measurement fade. What outlasts it is the share of the sources at
-- which a large one would have broken even. The rate is capped to bound what an attempt wastes.
CREATE FUNCTION freshet.note_change(g freshet.progress, logged bigint, largest bigint, took interval)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    seconds float8 := greatest(extract(epoch FROM took), 0.0001);
    size float8 := 2 ^ round(log(2, greatest(logged, 1)));
BEGIN
    IF largest > 4 * logged THEN
        UPDATE freshet.own_progress SET fan_out_rate = least(600000, 2 ^ round(log(2, (largest / seconds)::numeric)))
        WHERE (owner, owner_schema, prefix) = (g.owner, g.owner_schema, g.prefix)
          AND largest * 4 > greatest(5000, g.full_seconds * freshet.fan_out_rate(g));
    ELSIF logged > 1000 THEN
        UPDATE freshet.own_progress
        SET delta_seconds = CASE WHEN logged * 4 < delta_rows THEN delta_seconds * 0.9 ELSE seconds * size / logged END,
            delta_rows = CASE WHEN logged * 4 < delta_rows THEN delta_rows * 0.9 ELSE size END,
            untried_share = least(untried_share, CASE WHEN logged * 20 > full_rows
                                                      THEN logged * full_seconds / seconds / full_rows END),
            full_seconds = full_seconds * CASE WHEN seconds * 4 > full_seconds THEN 0.99 ELSE 1 END
        WHERE (owner, owner_schema, prefix) = (g.owner, g.owner_schema, g.prefix);
    END IF;
END $$;

-- No count of rows shows all that a change costs: a join may discard most of what it finds, and a stage may read a
-- large group for one row. So a change that took longer than recomputing is remembered, by the logs that it came from.
-- If the next one like it does too, the following four are recomputed without a try, then eight, then sixteen at a
-- time. One slow refresh proves nothing, since it may have been planning or waiting. The same goes for a change that
-- took long to be found too large, and was then recomputed.

-- The remembered change that the waiting one is like: it has at least as many rows in each of that one's logs.
CREATE FUNCTION freshet.find_costly_change(p freshet.programs, g freshet.progress) RETURNS freshet.costly_change
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    costly freshet.costly_change;
BEGIN
    FOREACH costly IN ARRAY g.costly_changes LOOP
        IF NOT EXISTS (SELECT FROM unnest(costly.logs, costly.rows) c (name, rows)
                       WHERE (SELECT freshet.backlog(l, g, c.rows) >= c.rows FROM freshet.trigger_logs(p) l
                              WHERE l.name = c.name) IS NOT TRUE) THEN
            RETURN costly;
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

-- The change that was just applied in `seconds`, scaled down to where it would break even; or NULL if it was cheap.
-- Its rival is the cheaper way to recompute. While the state is stale, that is the one that was last timed.
CREATE FUNCTION freshet.judge_change(d freshet.definitions, p freshet.programs, g freshet.progress, descendants oid[],
                                     seconds float8)
RETURNS freshet.costly_change LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    size float8 := freshet.estimate_rows(descendants);
    rival float8 := freshet.recomputation_seconds(g, size);
BEGIN
    IF NOT g.state_lost AND freshet.may_leave_state(d, p, g, size) THEN
        rival := rival * coalesce(g.query_share, freshet.guess_query_share(p, size));
    END IF;
    IF size < 5000 OR seconds < 1.25 * rival + 0.025 THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT (array_agg(name),
                    array_agg((2 ^ floor(log(2, greatest(1, rows * rival / seconds)::numeric)))::bigint),
                    0, 4, g.number)::freshet.costly_change
            FROM freshet.trigger_logs(p) l, freshet.backlog(l, g, freshet.most_rows()) rows
            WHERE rows > 0 HAVING count(*) > 0);
END $$;

-- Brings the remembered changes up to date after a refresh whose change was like the `costly` one, if that is given.
-- `took` is NULL if it recomputed without a try. Looking for them costs each refresh a little, so few are kept.
CREATE FUNCTION freshet.note_costs(d freshet.definitions, p freshet.programs, g freshet.progress, descendants oid[],
                                   costly freshet.costly_change, took interval)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    latest freshet.costly_change;
    changes freshet.costly_change[];
BEGIN
    IF took IS NULL AND costly.skips IS NOT NULL THEN
        latest := (costly.logs, costly.rows, greatest(costly.skips - 1, 0), costly.next_skips, g.number);
    ELSIF took > '25 ms' THEN
        latest := freshet.judge_change(d, p, g, descendants, extract(epoch FROM took));
        -- A change to further sources may have been costly because of those alone.
        IF latest.logs <@ costly.logs THEN
            latest.skips := costly.next_skips;
            latest.next_skips := least(16, 2 * costly.next_skips);
        END IF;
    END IF;
    changes := ARRAY(SELECT c FROM unnest(latest || array_remove(g.costly_changes, costly)) c
                     WHERE c.number > g.number - 32 LIMIT 4);
    UPDATE freshet.own_progress SET costly_changes = changes
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix) AND costly_changes <> changes;
END $$;
