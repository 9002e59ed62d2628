-- Following a change of storage without recomputing: a table that was rewritten with the same rows, and a
-- partition that came or went. Whatever cannot be proved here is recomputed.

-- A condition that only rows which a frontier saw can pass. VACUUM FULL, CLUSTER and SET TABLESPACE keep a row's
-- xmin; an UPDATE, a reload and the rewrite of an ALTER TABLE do not. A frozen row's can look like any other, and
-- one that looks to be far in the future is frozen.
CREATE FUNCTION freshet.predates(frontier pg_snapshot) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN pg_snapshot_xmax(pg_current_snapshot())::text::numeric - pg_snapshot_xmin(frontier)::text::numeric
                 < 2 ^ 30
            THEN format('age(xmin) NOT BETWEEN %s AND %s',
                        age(pg_snapshot_xmax(pg_current_snapshot())::xid) - (2 ^ 28)::integer,
                        age(pg_snapshot_xmin(frontier)::xid))
            ELSE 'false' END;

-- "table WHERE condition", for the rows of one table alone; or NULL if the caller cannot read them all. A partition
-- that another role made may be readable only through the `source` that it is part of.
CREATE FUNCTION freshet.own_rows(relation oid, source oid) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT CASE WHEN has_table_privilege(oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')
                         AND NOT row_security_active(oid) THEN format('ONLY %s WHERE true', oid::regclass)
                    WHEN source IS NOT NULL
                    THEN format('%s WHERE tableoid = %L AND %s', source::regclass, oid,
                                CASE WHEN pg_relation_size(oid) = 0 THEN 'false'
                                     ELSE coalesce(pg_get_partition_constraintdef(oid), 'true') END) END
        FROM pg_class WHERE oid = relation AND relkind = 'r');

-- NULL if that cannot be told.
CREATE FUNCTION freshet.has_row(t freshet.table_version, condition text) RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET DateStyle = ISO AS $$
DECLARE
    rows text := freshet.own_rows(t.relation, t.source);
    has_row boolean;
BEGIN
    IF rows IS NOT NULL THEN
        EXECUTE format('SELECT EXISTS (SELECT FROM %s AND %s)', rows, condition) INTO has_row;
    END IF;
    RETURN has_row;
END $$;

-- Whether a table's new file lacks no change but those in the logs. Only a refresh adds rows to state, so any row
-- there shows that it was not truncated. Elsewhere, one that is older than the frontier does.
CREATE FUNCTION freshet.kept_rows(before freshet.table_version, after freshet.table_version, frontier pg_snapshot)
RETURNS boolean LANGUAGE sql
RETURN CASE WHEN before.guard = after.guard AND after.kind <> 'state' THEN true
            WHEN before.guard = after.guard THEN freshet.has_row(after, 'true')
            ELSE freshet.has_row(after, freshet.predates(frontier)) END;

-- The partitions whose changes since the last refresh are not all in the logs, or NULL if the stream table must be
-- recomputed. Without stages to take their rows, only an empty new one can be passed over.
CREATE FUNCTION freshet.moved_partitions(g freshet.progress, s freshet.inspections, has_stages boolean) RETURNS oid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    earlier freshet.table_version[];
    moved oid[] := '{}';
    t record;
BEGIN
    SELECT tables INTO earlier FROM freshet.inspections
    WHERE (owner, owner_schema, prefix) = (g.owner, g.owner_schema, g.prefix) AND g.snapshot IS NOT NULL
      AND split_part(g.storage_hash, '/', 1) = split_part(s.storage_hash, '/', 1)
      AND split_part(g.storage_hash, '/', 3) = split_part(s.storage_hash, '/', 3)
      AND split_part(g.storage_hash, '/', 2) = split_part(storage_hash, '/', 2);
    IF NOT FOUND THEN
        RETURN CASE WHEN g.storage_hash = s.storage_hash THEN moved END;
    END IF;
    -- See freshet.watched_columns().
    IF EXISTS (SELECT FROM unnest(earlier) b JOIN unnest(s.tables) a USING (relation),
                           unnest(b.columns) was, unnest(a.columns) now
               WHERE was <> now AND split_part(was, ' ', 1) = split_part(now, ' ', 1)) THEN
        RETURN NULL;
    END IF;
    FOR t IN SELECT relation, b AS before, a AS after, coalesce(a.kind, b.kind) AS kind
             FROM unnest(earlier) b FULL JOIN unnest(s.tables) a USING (relation)
             WHERE (a.file, a.capture) IS DISTINCT FROM (b.file, b.capture)
    LOOP
        IF (t.before).kind = (t.after).kind AND (t.before).capture IS NOT DISTINCT FROM (t.after).capture THEN
            CONTINUE WHEN freshet.kept_rows(t.before, t.after, g.snapshot);
        END IF;
        IF t.kind <> 'partition' THEN
            RETURN NULL;
        ELSIF has_stages THEN
            moved := moved || t.relation;
        ELSIF (t.before).kind IS NOT NULL OR freshet.has_row(t.after, 'true') IS NOT FALSE THEN
            RETURN NULL;
        END IF;
    END LOOP;
    RETURN moved;
END $$;

-- Makes and saves a new inspection for a refresh, and says which partitions have `moved` since the last. It is not
-- `conclusive` if this transaction could still truncate a partition unnoticed, which would reuse a file of its own.
CREATE FUNCTION freshet.reinspect(d freshet.definitions, p freshet.programs, g freshet.progress,
                                  OUT s freshet.inspections, OUT moved oid[], OUT conclusive boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    captures oid[] := freshet.log_functions(p, '{#capture}');
    exposed oid[];
BEGIN
    PERFORM freshet.set_crash_marker();
    s := freshet.inspection(d, p);
    moved := freshet.moved_partitions(g, s, p.effective_mode <> 'full' AND NOT g.state_lost);
    exposed := ARRAY(SELECT relation FROM unnest(s.tables)
                     WHERE kind = 'partition'
                       AND (SELECT age(xmin) FROM pg_class WHERE oid = relation) BETWEEN -(2 ^ 28) AND 0
                       AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgfoid = ANY (captures)
                                          AND tgtype = 32 AND tgenabled IN ('A', 'O') AND tgqual IS NULL OFFSET 0));
    conclusive := exposed = '{}';
    IF NOT conclusive THEN
        s.versions := NULL;
        s.tables := ARRAY(SELECT (relation, kind, source, CASE WHEN relation = ANY (exposed) THEN 0 ELSE file END,
                                  capture, guard, columns)::freshet.table_version FROM unnest(s.tables));
    END IF;
    PERFORM freshet.save_inspection(s);
    -- A plan that was made under an older snapshot still reads a half detached partition. This discards it.
    IF s.detaching AND moved IS DISTINCT FROM '{}' THEN
        PERFORM freshet.discard_plans(d);
    END IF;
END $$;

CREATE FUNCTION freshet.column_numbers(relation oid, columns name[]) RETURNS smallint[] LANGUAGE sql STABLE
RETURN ARRAY(SELECT (SELECT attnum FROM pg_attribute WHERE (attrelid, attname) = (relation, name))
             FROM unnest(columns) name);

-- Takes these partitions' rows at the frontier out of a source's stage, and puts the present rows of those that are
-- still part of it in. The caller cancels what the log says of them. `counts` has the number of rows that each had at
-- the frontier. If as many predate it now, they are those rows, whatever was done to the table unlogged.
-- `befores` and `afters` have the text around each column of which a function is read.
CREATE FUNCTION freshet.replace_partitions(row_type anyelement, source regclass, columns name[], befores text[],
                                           afters text[], counts regclass, moved oid[], frontier pg_snapshot)
RETURNS SETOF anyelement LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = on
SET extra_float_digits = 3 SET DateStyle = ISO AS $$
DECLARE
    leaves oid[] := ARRAY(SELECT relation FROM freshet.partitions(source) WHERE is_leaf);
    partition oid;
    rows text;
    had bigint;
    numbers smallint[];
    found_rows bigint;
BEGIN
    FOR partition IN SELECT DISTINCT unnest(moved) LOOP
        rows := freshet.own_rows(partition, CASE WHEN partition = ANY (leaves) THEN source END);
        EXECUTE format('DELETE FROM %s WHERE relation = $1 RETURNING rows, columns', counts)
        INTO had, numbers USING partition;
        IF had <> 0 THEN
            PERFORM freshet.too_large() WHERE rows IS NULL;
            -- Its columns may have been renamed since. The lock keeps their present names.
            EXECUTE format('SELECT FROM %s LIMIT 0', rows);
            RETURN QUERY EXECUTE format('SELECT %s -1 FROM %s AND %s', (
                SELECT string_agg(format('%s%I%s,', befores[n], (pg_identify_object_as_address(
                                      'pg_class'::regclass, partition, number)).object_names[3], afters[n]),
                                  '' ORDER BY n)
                FROM unnest(numbers) WITH ORDINALITY c (number, n)), rows, freshet.predates(frontier));
            GET DIAGNOSTICS found_rows = ROW_COUNT;
            PERFORM freshet.too_large() WHERE found_rows <> had;
        END IF;
        IF partition = ANY (leaves) THEN
            RETURN QUERY EXECUTE format('SELECT %s 1 FROM %s', (
                SELECT string_agg(format('%s%I%s,', b, c, a), '')
                FROM unnest(befores, columns, afters) x (b, c, a)), rows);
            GET DIAGNOSTICS found_rows = ROW_COUNT;
            EXECUTE format('INSERT INTO %s VALUES ($1, $2, $3)', counts)
            USING partition, found_rows, freshet.column_numbers(partition, columns);
        END IF;
    END LOOP;
END $$;
