-- The fast path: a small change, applied to a table about which nothing else has changed. freshet.maintain() asks the
-- catalog many questions. Their answers hold for as long as the catalog rows behind them do, so here one look at those
-- rows stands for them all. It comes last, and if it fails, or anything else does, the work is undone.

-- The usual settings that a refresh pins, as this session has them. <prefix>$apply sets search_path itself.
DO $$BEGIN
    EXECUTE format('CREATE FUNCTION freshet.current_settings() RETURNS text[] LANGUAGE sql STABLE RETURN ARRAY[%s]',
                   (SELECT string_agg(format('%L || current_setting(%L)', name || '=', name), ', ' ORDER BY place)
                    FROM freshet.pinned_settings WHERE name <> 'search_path'));
END$$;

-- The catalog rows on which the fast path rests, beyond those of an inspection.
CREATE FUNCTION freshet.fast_path_versions(relation oid, routines oid[], counts oid) RETURNS SETOF text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT ARRAY(SELECT concat(xmin, ctid) FROM pg_trigger WHERE tgrelid = relation
                 UNION ALL SELECT concat(xmin, ctid) FROM pg_index WHERE indrelid = relation
                 UNION ALL SELECT concat(xmin, ctid) FROM pg_proc WHERE oid = ANY (routines)
                 UNION ALL SELECT concat(xmin, ctid) FROM pg_class WHERE oid = counts)::text;
END;

-- What the fast path needs to know of a table whose program fits. It is closed to one that has triggers, foreign keys
-- or code of the user's, or more than the usual settings.
CREATE FUNCTION freshet.describe_fast_path(d freshet.definitions, p freshet.programs, s freshet.inspections)
RETURNS freshet.fast_path LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    fast freshet.fast_path;
    settings text[] := freshet.settings_of(d);
BEGIN
    fast.follows := freshet.follows_commits(d);
    fast.routines := ARRAY[freshet.function_in(d.owner_schema, d.prefix || '$guard'),
                           freshet.function_in(d.owner_schema, d.prefix || '$refresh')];
    fast.counts := freshet.relation_in(freshet.queue_schema(d.owner_schema), 'counts');
    fast.versions := (SELECT freshet.fast_path_versions(d.stream_table, fast.routines, fast.counts));
    IF d.suspended OR freshet.breakage(d) IS NOT NULL OR NOT freshet.has_queue(d.owner_schema, 'counts')
       OR freshet.has_table_code(d.stream_table, true) OR freshet.needs_checked_writes(d.stream_table)
       OR EXISTS (SELECT FROM pg_class WHERE oid = d.stream_table AND (relowner <> d.owner OR relforcerowsecurity))
       OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = d.stream_table AND tgname !~ '^freshet_')
       OR p.key_columns <> '{}' AND NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = p.key_index)
       OR cardinality(settings) <> cardinality(freshet.current_settings()) + 1 THEN
        RETURN fast;
    END IF;
    fast.settings := ARRAY(SELECT setting FROM unnest(settings) setting
                           JOIN freshet.pinned_settings ON lower(name) = lower(freshet.setting_name(setting))
                           WHERE name <> 'search_path' ORDER BY place);
    fast.is_simple := s.named_classes IS NULL AND s.partitioned = '{}' AND p.foreign_keys = '{}'
        AND p.routines = '{}' AND p.types = '{}' AND p.collations = '{}' AND NOT p.searches_text
        AND NOT EXISTS (SELECT FROM pg_class WHERE oid = ANY (p.sources) AND (relowner <> d.owner OR relrowsecurity))
        AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = ANY (p.sources) AND attgenerated = 'v');
    RETURN fast;
END $$;

CREATE FUNCTION freshet.suits_fast_path(p freshet.programs) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN p.effective_mode <> 'full' AND p.tracked AND freshet.logs_every_write(p) AND p.parents = '{}'
       AND p.settings = '{}' AND NOT p.has_table_code AND p.path = 'pg_catalog, pg_temp';

-- Called at the end of a refresh that took the general way, with a program that fits.
CREATE FUNCTION freshet.prepare_fast_path(d freshet.definitions) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    UPDATE freshet.own_inspections s SET fast_path = freshet.describe_fast_path(d, (freshet.state(d)).p, ROW(s.*))
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix) AND versions IS NOT NULL
      AND (fast_path).versions IS DISTINCT FROM (
          SELECT * FROM freshet.fast_path_versions(d.stream_table, (fast_path).routines, (fast_path).counts));
END $$;

-- For a table that is not simple: whether all else that a refresh asks is as it was at its frontier `g`.
CREATE FUNCTION freshet.is_unchanged(p freshet.programs, g freshet.progress, one_snapshot boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    hashes record := freshet.fingerprint(freshet.find(p.stream_table), p);
BEGIN
    IF NOT hashes.is_saved OR hashes.schema_hash <> p.schema_hash THEN
        RETURN false;
    ELSIF one_snapshot THEN
        PERFORM freshet.require_settled(hashes.whole_tables, hashes.partitioned, true);
    END IF;
    IF p.routines <> '{}' AND freshet.newer_code(p) <> '{}' THEN
        RETURN false;
    END IF;
    RETURN p.foreign_keys = '{}' OR (
        SELECT NOT incomplete AND replicated = '{}' AND freshet.foreign_key_version(p) = g.foreign_key_version
        FROM freshet.bypasses(p, g.snapshot, g.own_xid, g.own_step)) IS TRUE;
END $$;

-- What freshet.maintain() does after a refresh that was not quick.
CREATE FUNCTION freshet.review_fast_refresh(p freshet.programs, g freshet.progress, took interval)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d freshet.definitions := freshet.find(p.stream_table);
    descendants oid[] := (freshet.fingerprint(d, p)).descendants;
BEGIN
    IF d.refresh_mode = 'auto' AND took > '25 ms' THEN
        PERFORM freshet.note_costs(d, p, g, descendants, NULL, took);
    END IF;
    PERFORM freshet.review_plans(d, g, descendants || freshet.state_tables(p));
END $$;

-- Refreshes those of the caller's locked tables that can take the fast path, and gives a row for each. They share one
-- subtransaction, so an error gives no rows at all. `options` are those of freshet.maintain(). The budgets are the
-- least that freshet.budget() ever gives.
CREATE FUNCTION freshet.refresh_fast(relations oid[], options text[]) RETURNS freshet.refresh_result[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    has_written boolean := pg_current_xact_id_if_assigned() IS NOT NULL AND 'scheduled' <> ALL (options);
    one_snapshot boolean := current_setting('transaction_isolation') NOT LIKE 'read %';
    before text[] := ARRAY['freshet.writing=' || coalesce(current_setting('freshet.writing', true), '')];
    t record;
    applied record;
    started timestamptz;
    seen pg_snapshot;
    step bigint;
    marked tid;
    idle boolean;
    results freshet.refresh_result[] := '{}';
    ignored text;
BEGIN
    FOR t IN
        SELECT p, g.whole AS g, g.place, s.fast_path AS fast, s.ctid AS inspection
        FROM freshet.programs p JOIN freshet.inspections s USING (owner, owner_schema, prefix, schema_hash),
             freshet.newest_progress(p.owner, p.owner_schema, p.prefix) g
        WHERE p.stream_table = ANY (relations) AND pg_get_userbyid(p.owner) = current_user
          AND p.cluster_id = (SELECT freshet.cluster_id()) AND p.cluster_id = (whole).cluster_id
          AND freshet.suits_fast_path(p) AND (s.fast_path).settings IS NOT NULL AND s.versions IS NOT NULL
          AND NOT options && '{full,mid_write,only_once}' AND (whole).storage_hash = s.storage_hash
          AND (whole).snapshot IS NOT NULL AND NOT (whole).state_lost AND (whole).costly_changes = '{}'
          AND coalesce((whole).newer_code, '{}') = '{}' AND (whole).last_duration < '25 ms'
          AND NOT (one_snapshot AND has_written AND (p.constraints <> '{}' OR p.compiled_in IS NOT NULL
                                                     AND p.compiled_in = pg_current_xact_id()))
          AND NOT ('optimize' = ANY (options) AND (whole).number % 16 = 0 AND freshet.has_grown(p))
    LOOP
        started := clock_timestamp();
        ignored := set_config('freshet.writing', 'on', true);
        IF (t.fast).settings <> freshet.current_settings() THEN
            before := freshet.swap_settings((t.fast).settings) || before;
        END IF;
        UPDATE freshet.own_writing w SET writing = pg_trigger_depth() WHERE w.place = t.place
        RETURNING command::text, w.place INTO STRICT step, marked;
        IF has_written THEN
            EXECUTE format('SELECT %I.%I($1)', (t.p).owner_schema, (t.p).prefix || '$stamp') USING step;
        END IF;
        seen := pg_current_snapshot();
        EXECUTE format('SELECT * FROM %I.%I($1, $2, $3, 1000, 5000, true, false, false, ''{}'', false)',
                       (t.p).owner_schema, (t.p).prefix || '$apply')
        INTO applied USING (t.g).snapshot, (t.g).own_xid, (t.g).own_step;
        idle := freshet.is_idle(applied.action, t.g, options, (t.fast).follows);
        UPDATE freshet.own_progress g
        SET snapshot = seen, own_xid = pg_current_xact_id(), own_step = step, writing = NULL, refreshed_at = now(),
            data_as_of = now(), compared_at = now(), number = number + (NOT idle)::integer, error_code = NULL,
            last_action = CASE WHEN idle THEN last_action ELSE applied.action END,
            last_duration = CASE WHEN idle THEN last_duration ELSE clock_timestamp() - started END
        FROM freshet.inspections s,
             freshet.fast_path_versions((t.p).stream_table, (t.fast).routines, (t.fast).counts) v
        WHERE g.place = marked AND s.ctid = t.inspection AND v = (t.fast).versions
          AND record_eq(ROW(s.versions, s.context), freshet.catalog_versions(
                  parents, children, class_rows, attribute_rows, namespace_rows, rule_rows, routine_rows, trigger_rows,
                  index_rows));
        IF NOT FOUND OR NOT (t.fast).is_simple AND NOT freshet.is_unchanged(t.p, t.g, one_snapshot)
           OR NOT one_snapshot AND seen::text <> pg_current_snapshot()::text
              AND freshet.has_concurrent_commit(t.p, seen, step) THEN
            RAISE 'it has changed';
        END IF;
        IF NOT idle AND 'writer' <> ALL (options) THEN
            ignored := freshet.record_refresh(t.g, (t.g).number + 1, started, applied.action, applied.consumed,
                                              'scheduled' = ANY (options), NULL);
        END IF;
        results := results || ((t.p).stream_table, applied.action, to_json(applied.sizes),
                               freshet.wants_trim(t.g, applied.action, applied.consumed, options),
                               true)::freshet.refresh_result;
        IF clock_timestamp() - started > '10 ms' THEN
            PERFORM freshet.review_fast_refresh(t.p, t.g, clock_timestamp() - started);
        END IF;
    END LOOP;
    before := freshet.swap_settings(before);
    RETURN results;
EXCEPTION
WHEN transaction_rollback OR insufficient_resources THEN
    RAISE;
WHEN OTHERS THEN
    -- A writer's way has its own answer to a lock that it cannot get.
    IF SQLSTATE = '55P03' AND 'writer' <> ALL (options) THEN
        RAISE;
    END IF;
    RAISE DEBUG 'the fast path failed: %', SQLERRM;
    RETURN '{}';
END $$;

-- For a round of the scheduler. It gives a row for each table, as freshet.refresh_together() does, but with no action
-- for one that could not take the fast path.
CREATE FUNCTION freshet.refresh_jointly(relations oid[], options text[])
RETURNS TABLE (action text, sizes json, wants_trim boolean, was_fast boolean) LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    results freshet.refresh_result[] := freshet.refresh_fast(relations, options);
BEGIN
    RETURN QUERY
    SELECT r.action, r.sizes, r.wants_trim, r.was_fast
    FROM unnest(relations) WITH ORDINALITY t (relation, n) LEFT JOIN unnest(results) r USING (relation) ORDER BY n;
END $$;
