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

-- The owner schema that each stream table was made in. Only a table's owner can make a trigger fire for a
-- replica, so a row also proves that the table's guard is its owner's, or a former owner's.
CREATE VIEW freshet.original_schemas AS
    SELECT tgrelid AS relation, convert_from(rtrim(r.tgargs, E'\\x00'), getdatabaseencoding())::name AS owner_schema
    FROM pg_trigger r JOIN pg_trigger g USING (tgrelid, tgfoid)
    WHERE (r.tgname, g.tgname) = ('freshet_replica', 'freshet_guard') AND r.tgenabled IN ('R', 'A');

-- Whether ALTER TABLE has given a stream table a new owner, to whom a role can hand over the rest.
CREATE FUNCTION freshet.can_hand_over(d freshet.definitions, role oid) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new_owner oid := (SELECT relowner FROM pg_class WHERE oid = d.stream_table);
BEGIN
    IF new_owner = d.owner THEN
        RETURN false;
    END IF;
    RETURN (pg_has_role(role, d.owner, 'USAGE') AND pg_has_role(role, new_owner, 'USAGE')
            AND (SELECT owner_schema FROM freshet.original_schemas WHERE relation = d.stream_table)
                = d.owner_schema) IS TRUE;
END $$;

-- Why a stream table cannot be refreshed at all, and what to do about it; or NULLs. It has no settings of
-- its own, so that the planner can inline it into a query over all tables.
CREATE FUNCTION freshet.damage(d freshet.definitions) RETURNS TABLE (problem text, remedy text) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT texts[1], texts[2] FROM (
        SELECT CASE
            WHEN made_in <> d.owner_schema
            THEN ARRAY['The schema of its private objects was renamed.',
                       format('Run ALTER SCHEMA %I RENAME TO %I.', d.owner_schema, made_in)]
            WHEN NOT EXISTS (SELECT FROM pg_class q JOIN pg_namespace n ON n.oid = q.relnamespace
                             WHERE q.relname = (d.prefix || '$query')::name AND n.nspname = d.owner_schema OFFSET 0)
            THEN ARRAY['Something that its query uses was dropped with CASCADE.',
                       'Give it its query again with CREATE OR REPLACE STREAM TABLE, or drop it.']
            WHEN relowner <> d.owner AND NOT freshet.can_hand_over(d, freshet.service())
            THEN ARRAY[format('It was made by role %s, and the service role cannot hand it over to role %s.',
                              d.owner::regrole, relowner::regrole),
                       format('Run ALTER TABLE %s OWNER TO %s.', d.stream_table, d.owner::regrole)] END
        FROM pg_class,
             LATERAL (SELECT (SELECT owner_schema FROM freshet.original_schemas WHERE relation = oid)) o (made_in)
        WHERE oid = d.stream_table OFFSET 0) found (texts);
END;

CREATE FUNCTION freshet.breakage(d freshet.definitions) RETURNS text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT problem FROM freshet.damage(d));
END $$;

CREATE FUNCTION freshet.require_whole(d freshet.definitions) RETURNS void LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    damage record;
BEGIN
    SELECT * INTO damage FROM freshet.damage(d);
    IF damage.problem IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('stream table %s is broken', d.stream_table),
            DETAIL = damage.problem, HINT = damage.remedy;
    END IF;
END $$;

-- A stream table's program and progress, or NULLs where a restore has made them meaningless.
CREATE FUNCTION freshet.state(d freshet.definitions, OUT p freshet.programs, OUT g freshet.progress)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    here text := freshet.cluster_id();
BEGIN
    SELECT * INTO p FROM freshet.programs
    WHERE (owner, owner_schema, prefix, cluster_id) = (d.owner, d.owner_schema, d.prefix, here);
    SELECT * INTO g FROM freshet.progress
    WHERE (owner, owner_schema, prefix, cluster_id) = (d.owner, d.owner_schema, d.prefix, here);
END $$;

-- These relations, and all that the views among them read, at any depth.
CREATE FUNCTION freshet.read_through(relations oid[]) RETURNS oid[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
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
RETURN (SELECT freshet.read_through(ARRAY[freshet.relation_in(owner_schema, prefix || '$query')])
        FROM freshet.definitions WHERE stream_table = relation);
