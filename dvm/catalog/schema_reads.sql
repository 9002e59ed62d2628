-- What the proxy asks on a client's connection, before a read that freshet.consistency concerns.

-- The stream tables that this transaction has locked for a refresh.
CREATE FUNCTION freshet.held() RETURNS TABLE (relation oid, is_owned boolean) LANGUAGE sql
BEGIN ATOMIC
    SELECT p.stream_table, pg_has_role(p.owner, 'USAGE') FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
    JOIN freshet.programs p ON (p.prefix || '$lock')::name = c.relname
                           AND quote_ident(p.owner_schema)::regnamespace = c.relnamespace
    WHERE l.pid = pg_backend_pid() AND l.mode = 'ExclusiveLock';
END;

-- Whether this transaction has written to or altered something that a stream table reads.
CREATE FUNCTION freshet.holds_inputs(relation oid) RETURNS boolean LANGUAGE sql
RETURN freshet.inheritance_closure(freshet.inputs(relation))
       && ARRAY(SELECT l.relation FROM pg_locks l
                WHERE l.pid = pg_backend_pid() AND l.mode NOT IN ('AccessShareLock', 'RowShareLock'));

-- Each of the `readers`, and the stream tables that it reads at any depth. Parents have the greater depth.
CREATE FUNCTION freshet.lineage(readers oid[], immediate_only boolean)
RETURNS TABLE (reader oid, d freshet.definitions, depth integer)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE above(start, node, steps) AS (
        SELECT r, r, 0 FROM unnest(readers) r
        UNION
        SELECT start, parent, steps + 1 FROM above, unnest(freshet.inputs(node)) parent
        WHERE steps < 1000 AND EXISTS (
            SELECT FROM freshet.definitions
            WHERE stream_table = parent AND (refresh_mode = 'immediate' AND NOT suspended OR NOT immediate_only)
            OFFSET 0))
    SELECT start, x, steps FROM (SELECT start, node, max(steps) AS steps FROM above GROUP BY 1, 2) a,
           LATERAL (SELECT x FROM freshet.definitions x WHERE stream_table = node OFFSET 0) i;
END $$;

-- Those of the `readers` that this transaction need not refresh to read its own work. If it has run DDL, any table
-- that the caller owns may be among those that need it.
CREATE FUNCTION freshet.untouched(readers oid[], ran_ddl boolean) RETURNS SETOF oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT reader FROM freshet.lineage(readers, false) l GROUP BY 1
    HAVING NOT bool_or(freshet.holds_inputs((l.d).stream_table) OR ran_ddl AND (
        pg_has_role((l.d).owner, 'USAGE') OR (SELECT freshet.is_left_behind(l.d, p, g) FROM freshet.state(l.d))));
END $$;

-- The immediate tables that writes no longer maintain, among the `readers` and what they read. Parents come first.
-- The scheduler cannot compile one that `is_held`. The transaction is not to refresh any other ancestor unless it
-- `insists`, nor one that is known to fail.
CREATE FUNCTION freshet.left_behind(readers oid[], immediate_only boolean, insists boolean)
RETURNS TABLE (reader oid, should_refresh boolean, name text, is_held boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT l.reader, pg_has_role((d).owner, 'USAGE') AND freshet.breakage(d) IS NULL
                     AND NOT current_setting('transaction_read_only')::boolean
                     AND (depth = 0 OR held OR insists AND (s.g).error_code IS NULL), (d).stream_table::text, held
    FROM freshet.lineage(readers, immediate_only) l, freshet.state(d) s,
         LATERAL (SELECT freshet.holds_inputs((d).stream_table) AS held) h
    WHERE (d).refresh_mode = 'immediate' AND NOT (d).suspended AND freshet.is_left_behind(d, s.p, s.g)
    ORDER BY depth DESC;
END $$;

-- The names of the `known` stream tables, of the `guessed` ones that the caller owns, and of those that tables and
-- views of these names read. Before them come their ancestors that are left behind, which refreshing a child does not mend.
CREATE FUNCTION freshet.reached(known oid[], guessed oid[], names name[]) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    reach oid[] := freshet.read_through(ARRAY(SELECT oid FROM pg_class WHERE relname = ANY (names)));
    tables oid[] := ARRAY(
        SELECT d.stream_table FROM freshet.definitions d
        WHERE d.stream_table = ANY (known)
           OR (d.stream_table = ANY (reach) OR d.stream_table = ANY (guessed) AND pg_has_role(d.owner, 'USAGE'))
              AND NOT d.suspended AND d.capture = 'trigger'
              AND (d.schedule = 'continuous' OR d.refresh_mode = 'immediate')
              AND ((freshet.state(d)).p).effective_mode <> 'full');
BEGIN
    RETURN QUERY SELECT name FROM freshet.left_behind(tables, false, true) WHERE name <> reader::regclass::text;
    RETURN QUERY SELECT unnest(tables)::regclass::text;
END $$;

-- The proxy knows names without their schemas, and so only suspects that a statement reads a broken table.
-- This follows the relations that it `named` through views, policies and inheritance. A function's body is
-- taken to mean a suspect unless that is off the `path` and another relation has its name.
CREATE FUNCTION freshet.broken_reads(suspects oid[], named oid[], calls boolean, path name[])
RETURNS TABLE (name text, problem text, remedy text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    reach oid[];
    culprit oid;
BEGIN
    WITH RECURSIVE used(class, object) AS (
        SELECT 'pg_class'::regclass::oid, unnest(named)
        UNION
        SELECT further.* FROM used JOIN pg_class c ON (c.tableoid, c.oid) = (class, object), LATERAL (
            SELECT refclassid, refobjid
            FROM (SELECT tableoid, oid FROM pg_rewrite WHERE ev_class = c.oid AND relkind = 'v'
                  UNION ALL
                  SELECT tableoid, oid FROM pg_policy WHERE polrelid = c.oid AND row_security_active(c.oid)) h
            JOIN pg_depend ON (classid, objid) = (h.tableoid, h.oid)
            UNION ALL
            SELECT class, inhrelid FROM pg_inherits WHERE inhparent = c.oid) further)
    SELECT array_agg(object) FILTER (WHERE class = 'pg_class'::regclass),
           calls OR bool_or(class IN ('pg_proc'::regclass, 'pg_operator'::regclass))
    INTO reach, calls FROM used;

    SELECT c.oid INTO culprit FROM freshet.definitions d
    JOIN pg_class c ON c.oid = d.stream_table JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = ANY (suspects) AND freshet.breakage(d) IS NOT NULL
      AND (c.oid = ANY (reach)
           OR calls AND (nspname = ANY (path)
                         OR NOT EXISTS (SELECT FROM pg_class WHERE relname = c.relname AND oid <> c.oid)));
    IF FOUND THEN
        RETURN QUERY SELECT h.stream_table::text, h.problem, h.remedy FROM freshet.health h
                     WHERE h.stream_table = culprit AND h.kind = 'broken';
    END IF;
END $$;
