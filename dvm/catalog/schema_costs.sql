-- Choosing between applying a change and recomputing, from what each took before.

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

-- Recomputing is taken to be cheaper past `logged` rows in the logs, or `most` in any stage's delta.
-- A measurement is trusted up to four times the size at which it was made. Without one, the line is
-- at a share of the sources' rows, at first a fifth. Outside auto mode, only memory bounds deltas.
CREATE FUNCTION freshet.budget(d freshet.definitions, g freshet.progress, descendants oid[],
                               OUT logged bigint, OUT most bigint)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    highest constant bigint := freshet.most_rows();
    size float8 := freshet.estimate_rows(descendants);
    seconds float8 := CASE WHEN size < 4 * g.full_rows THEN g.full_seconds * size / g.full_rows END;
    even float8 := seconds * g.delta_rows / g.delta_seconds;
BEGIN
    IF d.refresh_mode <> 'auto' THEN
        SELECT highest, highest INTO logged, most;
        RETURN;
    END IF;
    logged := least(highest, greatest(1000, even,
                                      CASE WHEN even < 4 * g.delta_rows THEN 0 ELSE size * g.untried_share END));
    most := least(highest, greatest(20000, 2 * logged, size / 2, seconds * 500000));
END $$;

-- Whether the stages' state is better left stale: it is large, and this is the second change in a row
-- that is too large to apply. The next one that is not pays for rebuilding it, so a continuous table,
-- whose readers would wait for that, always keeps its state.
CREATE FUNCTION freshet.is_over_budget(d freshet.definitions, p freshet.programs, g freshet.progress, descendants oid[])
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    allowed bigint;
BEGIN
    IF (d.refresh_mode = 'auto' AND p.effective_mode = 'differential' AND d.schedule <> 'continuous'
        AND (g.state_lost OR g.last_action = 'full' AND g.number > 1) AND g.snapshot IS NOT NULL) IS NOT TRUE
       OR freshet.estimate_rows(freshet.state_tables(p)) < freshet.estimate_rows(descendants) / 10 THEN
        RETURN false;
    END IF;
    allowed := (freshet.budget(d, g, descendants)).logged;
    RETURN (SELECT coalesce(sum(freshet.backlog(l, g, allowed + 1)), 0) > allowed FROM freshet.trigger_logs(p) l);
END $$;

-- Each strategy looks a little cheaper whenever the other is taken, so that it is measured again in time.
-- A first fill has no old rows to compare. That cost is guessed, and is one that a change is spared.
CREATE FUNCTION freshet.note_recomputation(g freshet.progress, p freshet.programs, descendants oid[], took interval)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    measured float8 := greatest(extract(epoch FROM took), 0.0001);
    seconds float8 := measured + CASE WHEN g.full_seconds IS NULL
                                      THEN 0.000002 * freshet.estimate_rows(ARRAY[p.stream_table]) ELSE 0 END;
BEGIN
    UPDATE freshet.own_progress
    SET full_seconds = seconds, full_rows = freshet.estimate_rows(descendants),
        untried_share = least(1, coalesce(untried_share / 0.95, 0.2 * seconds / measured)),
        delta_seconds = greatest(delta_seconds * 0.95, delta_rows / 10000000)
    WHERE (owner, owner_schema, prefix) = (g.owner, g.owner_schema, g.prefix);
END $$;

-- A much smaller change says little about large ones, and only makes their measurement fade.
-- Every role may read the measurement, so it is scaled to the nearest power of two rows.
CREATE FUNCTION freshet.note_change(g freshet.progress, logged bigint, took interval)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    seconds float8 := greatest(extract(epoch FROM took), 0.0001);
    size float8 := 2 ^ round(log(2, logged));
BEGIN
    UPDATE freshet.own_progress
    SET delta_seconds = CASE WHEN logged * 4 < delta_rows THEN delta_seconds * 0.9 ELSE seconds * size / logged END,
        delta_rows = CASE WHEN logged * 4 < delta_rows THEN delta_rows * 0.9 ELSE size END,
        full_seconds = full_seconds * CASE WHEN seconds * 4 > full_seconds THEN 0.99 ELSE 1 END
    WHERE (owner, owner_schema, prefix) = (g.owner, g.owner_schema, g.prefix);
END $$;
