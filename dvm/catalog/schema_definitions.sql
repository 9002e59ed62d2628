-- Finding a stream table's definition and state.

CREATE FUNCTION freshet.find(relation regclass) RETURNS freshet.definitions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    d freshet.definitions;
BEGIN
    SELECT * INTO d FROM freshet.definitions WHERE stream_table = relation;
    IF NOT FOUND THEN
        IF (SELECT relkind FROM pg_class WHERE oid = relation) = 'm' THEN
            RAISE wrong_object_type USING MESSAGE = format('%s is not a stream table', relation),
                HINT = 'It is a materialized view. Run freshet advise for a script that converts it.';
        END IF;
        RAISE wrong_object_type USING MESSAGE = format('%s is not a stream table', relation);
    END IF;
    RETURN d;
END $$;

-- A stream table that the caller may act on.
CREATE FUNCTION freshet.definition(relation regclass) RETURNS freshet.definitions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d freshet.definitions := freshet.find(relation);
BEGIN
    IF NOT pg_has_role(d.owner, 'USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('must be owner of stream table %s', relation);
    END IF;
    RETURN d;
END $$;

-- Why a stream table cannot be refreshed at all, or NULL.
CREATE FUNCTION freshet.breakage(d freshet.definitions) RETURNS text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                   WHERE c.relname = (d.stem || '$query')::name AND n.nspname = d.home) THEN
        RETURN 'Something that its query uses was dropped with CASCADE.';
    ELSIF (SELECT relowner FROM pg_class WHERE oid = d.stream_table) <> d.owner THEN
        RETURN format('It was made by role %s, and now has another owner.', d.owner::regrole);
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION freshet.require_whole(d freshet.definitions) RETURNS void LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    breakage text := freshet.breakage(d);
BEGIN
    IF breakage IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('stream table %s is broken', d.stream_table),
            DETAIL = breakage, HINT = 'freshet.health has the remedy.';
    END IF;
END $$;

-- A stream table's program and progress, or NULLs where a restore has made them meaningless.
CREATE FUNCTION freshet.state(d freshet.definitions, OUT p freshet.programs, OUT g freshet.progress)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    here text := freshet.witness();
BEGIN
    SELECT * INTO p FROM freshet.programs
    WHERE (owner, home, stem, witness) = (d.owner, d.home, d.stem, here);
    SELECT * INTO g FROM freshet.progress
    WHERE (owner, home, stem, witness) = (d.owner, d.home, d.stem, here);
END $$;

-- These relations, and all that the views among them read, at any depth.
CREATE FUNCTION freshet.read_through(relations oid[]) RETURNS oid[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN ARRAY(WITH RECURSIVE reach(relation) AS (
                     SELECT unnest(relations)
                     UNION
                     SELECT refobjid FROM reach JOIN pg_class c ON c.oid = relation AND relkind = 'v'
                     JOIN pg_rewrite r ON ev_class = relation
                     JOIN pg_depend ON (classid, objid, refclassid) = (r.tableoid, r.oid, c.tableoid))
                 TABLE reach);
END $$;

-- What a stream table's query reads, whether or not it is compiled. For any other relation, nothing.
CREATE FUNCTION freshet.inputs(relation oid) RETURNS oid[] LANGUAGE sql STABLE
RETURN (SELECT freshet.read_through(ARRAY[freshet.relation_in(home, stem || '$query')])
        FROM freshet.definitions WHERE stream_table = relation);
