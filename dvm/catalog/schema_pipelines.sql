-- Stream tables on stream tables. A table's parents are those of its sources that are stream tables
-- of the same owner. They are refreshed before it and in the same snapshot, so that no table mixes
-- two moments. An immediate one needs no refresh, as every snapshot finds it current.

-- What must be refreshed for a table, in order. The table itself comes last.
CREATE FUNCTION freshet.upstream(target freshet.definitions) RETURNS SETOF freshet.definitions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    here text := freshet.witness();
BEGIN
    RETURN QUERY
    WITH RECURSIVE above(relation, depth) AS (
        SELECT target.stream_table::oid, 0
        UNION
        SELECT parent, depth + 1 FROM above,
             unnest(coalesce((SELECT parents FROM freshet.programs
                              WHERE (stream_table, owner, witness) = (relation, target.owner, here) LIMIT 1),
                             (SELECT freshet.inputs(relation) FROM freshet.definitions
                              WHERE (stream_table, owner) = (relation, target.owner)))) parent
        WHERE parent <> target.stream_table AND depth < 1000)
    SELECT d.* FROM (SELECT relation, max(depth) AS depth FROM above GROUP BY 1) a,
         LATERAL (SELECT * FROM freshet.definitions WHERE stream_table = relation OFFSET 0) d
    WHERE d.owner = target.owner AND (depth = 0 OR d.refresh_mode <> 'immediate' OR d.suspended)
    ORDER BY depth DESC, relation;
END $$;

-- Whether a table's parents hold the moment that it is about to be given. If it reads nothing else,
-- it may be refreshed `apart` from them, and takes whichever moment they share.
CREATE FUNCTION freshet.is_aligned(p freshet.programs, apart boolean) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT bool_and(g.own_xid IS NOT DISTINCT FROM pg_current_xact_id()) IS NOT FALSE
                   OR apart AND count(*) = cardinality(p.sources)
                      AND count(DISTINCT concat(g.own_xid, ' ', g.snapshot)) = 1
            FROM unnest(p.parents) relation,
                 LATERAL (SELECT * FROM freshet.definitions WHERE stream_table = relation OFFSET 0) parent
                 LEFT JOIN freshet.progress g USING (owner, home, stem)
            WHERE parent.owner = p.owner AND (parent.refresh_mode <> 'immediate' OR parent.suspended));
END $$;

-- A table is no fresher than the stream tables that it reads.
CREATE FUNCTION freshet.parents_as_of(p freshet.programs) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT min(g.data_as_of) FROM freshet.programs parent JOIN freshet.progress g USING (owner, home, stem)
            WHERE parent.stream_table = ANY (p.parents) AND parent.owner = p.owner
              AND parent.effective_mode <> 'immediate');
END $$;

-- In READ COMMITTED each table of a group has its own snapshot. They agree if none has missed a commit.
CREATE FUNCTION freshet.is_torn(relations oid[]) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT bool_or((s.p).parents <> '{}' AND cardinality((s.p).sources) > 1)
                   AND bool_or(freshet.pending(s.p, (s.g).snapshot, (s.g).own_xid, (s.g).own_step)
                               OR (s.p).shadowed <> '{}'
                                  AND (s.g).snapshot::text <> pg_current_snapshot()::text)
            FROM unnest(relations) r, freshet.definition(r) d, freshet.state(d) s WHERE (s.p).owner IS NOT NULL);
END $$;

-- Refreshes tables in order, as their owner, once they are locked. `wishes` has an array for each,
-- for freshet.maintain(). It stops after a table that says 'stale' or 'unaligned'.
CREATE FUNCTION freshet.refresh_together(relations oid[], wishes text[])
RETURNS TABLE (action text, sizes json, wants_trim boolean) LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    last integer := cardinality(relations);
    d freshet.definitions;
BEGIN
    FOR attempt IN 1 .. 5 LOOP
        FOR i IN 1 .. last LOOP
            d := freshet.definition(relations[i]);
            IF d.suspended AND i < last THEN
                RAISE object_not_in_prerequisite_state USING
                    MESSAGE = format('stream table %s is frozen, because %s is suspended',
                                     relations[last]::regclass, d.stream_table),
                    HINT = format('Run ALTER STREAM TABLE %s RESUME.', d.stream_table);
            END IF;
            EXECUTE format('SELECT action, to_json(sizes), wants_trim FROM %I.%I($1, $2)',
                           d.home, d.stem || '$refresh')
            INTO action, sizes, wants_trim USING d, wishes[i]::text[];
            RETURN NEXT;
            IF action IN ('stale', 'unaligned') THEN
                RETURN;
            END IF;
        END LOOP;
        IF last = 1 OR current_setting('transaction_isolation') NOT LIKE 'read %' THEN
            RETURN;
        ELSIF freshet.is_torn(relations) IS NOT TRUE THEN
            RETURN;
        END IF;
    END LOOP;
    RAISE serialization_failure USING
        MESSAGE = format('could not bring stream table %s and those it reads to one moment', d.stream_table),
        DETAIL = 'Writers kept committing between their refreshes.',
        HINT = 'Use REFRESH STREAM TABLE outside a transaction, or a REPEATABLE READ transaction.';
END $$;
