-- Stream tables on stream tables. A table's parents are those of its sources that are stream tables
-- of the same owner. They are refreshed before it and in the same snapshot, so that no table mixes
-- two moments. An immediate one needs no refresh, as every snapshot finds it current.

-- A table that rereads its input is too dear to refresh for each of its dependents. If it has a schedule it
-- keeps that, and their scheduled refreshes read it as it stands.
CREATE FUNCTION freshet.keeps_own_schedule(d freshet.definitions, p freshet.programs) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (d.schedule <> 'manual' AND (p.effective_mode = 'full' OR p.polled)) IS TRUE;

-- What must be refreshed for a table, in order. The table itself comes last.
CREATE FUNCTION freshet.upstream(target freshet.definitions, scheduled boolean DEFAULT false)
RETURNS SETOF freshet.definitions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    here text := freshet.cluster_id();
BEGIN
    RETURN QUERY
    WITH RECURSIVE above(relation, depth) AS (
        SELECT target.stream_table::oid, 0
        UNION
        SELECT parent, depth + 1 FROM above,
             unnest(coalesce((SELECT parents FROM freshet.programs
                              WHERE (stream_table, owner, cluster_id) = (relation, target.owner, here) LIMIT 1),
                             (SELECT freshet.inputs(relation) FROM freshet.definitions
                              WHERE (stream_table, owner) = (relation, target.owner)))) parent
        WHERE parent <> target.stream_table AND depth < 1000
          AND NOT (scheduled AND EXISTS (SELECT FROM freshet.definitions d, freshet.state(d) s
                                         WHERE stream_table = parent AND freshet.keeps_own_schedule(d, s.p))))
    SELECT d.* FROM (SELECT relation, max(depth) AS depth FROM above GROUP BY 1) a,
         LATERAL (SELECT * FROM freshet.definitions WHERE stream_table = relation OFFSET 0) d
    WHERE d.owner = target.owner AND (depth = 0 OR d.refresh_mode <> 'immediate' OR d.suspended)
    ORDER BY depth DESC, relation;
END $$;

-- Whether a refresh in this snapshot would leave a table, and all that is refreshed for it, as they are.
CREATE FUNCTION freshet.is_up_to_date(d freshet.definitions) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN NOT EXISTS (SELECT FROM freshet.upstream(d, true) u, freshet.state(u) s
                       WHERE ((s.p).uses_clock OR NOT freshet.logs_every_write(s.p)) IS NOT FALSE
                          OR freshet.is_due(u.stream_table, true, false));
END $$;

-- Whether nothing that a table reads has changed since its refresh, except for the sources that are named.
CREATE FUNCTION freshet.only_changed(d freshet.definitions, p freshet.programs, g freshet.progress, changed oid[])
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    log name;
    has_rows boolean;
BEGIN
    IF NOT p.tracked OR p.uses_clock OR NOT freshet.logs_every_write(p) OR g.snapshot IS NULL
       OR freshet.catalog_basis(d, p, g) IS NULL THEN
        RETURN false;
    END IF;
    FOR log IN SELECT name FROM freshet.logs
               WHERE (owner, owner_schema) = (p.owner, p.owner_schema) AND name = ANY (p.logs)
                 AND source <> ALL (changed)
    LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM %I.%I($1, $2, $3, 1))', p.owner_schema, log || '#read')
        INTO has_rows USING g.snapshot, g.own_xid, g.own_step;
        IF has_rows THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END $$;

-- Whether a table's parents hold the moment that it is about to be given. They do if they were refreshed in this
-- transaction. `apart` from that, they do if they have nothing to apply. And if those that have share an earlier
-- moment, the table can take that one, provided that nothing else which it reads has changed.
CREATE FUNCTION freshet.is_aligned(d freshet.definitions, p freshet.programs, g freshet.progress, options text[])
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    parents oid[];
    moments text[];
    moment freshet.progress;
    refreshed_here boolean;
BEGIN
    SELECT array_agg(relation), array_agg(concat((s.g).own_xid, ' ', (s.g).snapshot)),
           bool_and((s.g).own_xid IS NOT DISTINCT FROM pg_current_xact_id())
    INTO parents, moments, refreshed_here
    FROM unnest(p.parents) relation,
         LATERAL (SELECT x FROM freshet.definitions x WHERE stream_table = relation OFFSET 0) parent, freshet.state(x) s
    WHERE (x).owner = p.owner AND ((x).refresh_mode <> 'immediate' OR (x).suspended)
      AND NOT ('scheduled' = ANY (options) AND freshet.keeps_own_schedule(x, s.p));
    IF refreshed_here IS NOT FALSE OR 'apart' <> ALL (options) THEN
        RETURN refreshed_here IS NOT FALSE;
    ELSIF cardinality(parents) = cardinality(p.sources) AND moments[1] = ALL (moments) THEN
        RETURN true;
    END IF;
    IF moments[1] = ALL (moments) AND freshet.only_changed(d, p, g, parents) THEN
        RETURN true;
    END IF;
    SELECT array_agg(parent) INTO parents
    FROM unnest(parents) parent WHERE NOT freshet.is_up_to_date(freshet.find(parent));
    IF parents IS NULL THEN
        RETURN true;
    END IF;
    moment := (freshet.state(freshet.find(parents[1]))).g;
    -- One that was refreshed after that moment may have skipped a change which came and went.
    RETURN NOT EXISTS (
               SELECT FROM freshet.upstream(d, true) u, freshet.state(u) s
               WHERE u.stream_table <> d.stream_table AND ((s.g).own_xid = moment.own_xid
                   OR pg_visible_in_snapshot((s.g).own_xid, moment.snapshot)
                      AND u.stream_table NOT IN (SELECT above.stream_table
                                                 FROM unnest(parents) parent,
                                                      freshet.upstream(freshet.find(parent), true) above)) IS NOT TRUE)
           AND freshet.only_changed(d, p, g, parents);
END $$;

-- A table is no fresher than the stream tables that it reads.
CREATE FUNCTION freshet.parents_as_of(p freshet.programs) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT min(g.data_as_of)
            FROM freshet.programs parent JOIN freshet.progress g USING (owner, owner_schema, prefix)
            WHERE parent.stream_table = ANY (p.parents) AND parent.owner = p.owner
              AND parent.effective_mode <> 'immediate');
END $$;

-- In READ COMMITTED each table of a group has its own snapshot. They agree if none has missed a commit.
CREATE FUNCTION freshet.has_snapshot_mismatch(relations oid[]) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT bool_or((s.p).parents <> '{}' AND cardinality((s.p).sources) > 1)
                   AND bool_or(freshet.pending(s.p, (s.g).snapshot, (s.g).own_xid, (s.g).own_step)
                               OR NOT freshet.logs_every_write(s.p)
                                  AND (s.g).snapshot::text <> pg_current_snapshot()::text)
            FROM unnest(relations) r, freshet.definition(r) d, freshet.state(d) s WHERE (s.p).owner IS NOT NULL);
END $$;

-- Refreshes tables in order, as their owner, once they are locked. `options` has an array for each,
-- for freshet.maintain(). It stops after a table that says 'stale', 'outgrown' or 'unaligned'.
CREATE FUNCTION freshet.refresh_together(relations oid[], options text[])
RETURNS TABLE (action text, sizes json, wants_trim boolean, was_fast boolean) LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    last integer := cardinality(relations);
    d freshet.definitions;
    fast freshet.refresh_result;
BEGIN
    FOR attempt IN 1 .. 5 LOOP
        FOR i IN 1 .. last LOOP
            -- Only the first is sure to have no parent here.
            fast := CASE WHEN i = 1 THEN (freshet.refresh_fast(relations[1:1], options[1]::text[]))[1] END;
            was_fast := fast.relation IS NOT NULL;
            IF was_fast THEN
                action := fast.action;
                sizes := fast.sizes;
                wants_trim := fast.wants_trim;
                RETURN NEXT;
                CONTINUE;
            END IF;
            d := freshet.definition(relations[i]);
            IF d.suspended AND i < last THEN
                RAISE object_not_in_prerequisite_state USING
                    MESSAGE = format('stream table %s is frozen, because %s is suspended',
                                     relations[last]::regclass, d.stream_table),
                    HINT = format('Run ALTER STREAM TABLE %s RESUME.', d.stream_table);
            END IF;
            EXECUTE format('SELECT action, to_json(sizes), wants_trim FROM %I.%I($1, $2)',
                           d.owner_schema, d.prefix || '$refresh')
            INTO action, sizes, wants_trim USING d, options[i]::text[];
            RETURN NEXT;
            IF action IN ('stale', 'outgrown', 'unaligned') THEN
                RETURN;
            END IF;
        END LOOP;
        IF last = 1 OR current_setting('transaction_isolation') NOT LIKE 'read %' THEN
            RETURN;
        ELSIF freshet.has_snapshot_mismatch(relations) IS NOT TRUE THEN
            RETURN;
        END IF;
    END LOOP;
    RAISE serialization_failure USING
        MESSAGE = format('could not bring stream table %s and those it reads to one moment', d.stream_table),
        DETAIL = 'Writers kept committing between their refreshes.',
        HINT = 'Use REFRESH STREAM TABLE outside a transaction, or a REPEATABLE READ transaction.';
END $$;
