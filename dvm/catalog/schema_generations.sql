-- Compiling again. A dump or a reader may hold the old stages, so new ones are made beside them, under the next
-- generation's names. If the two turn out to mean the same, the old ones stay, and with them their state.

CREATE FUNCTION freshet.generation_prefix(prefix name, generation integer) RETURNS text LANGUAGE sql IMMUTABLE
RETURN prefix || '$v' || generation::text || '_';

-- The views and tables that the compiler has made for a stream table. `part` is what follows the generation.
CREATE FUNCTION freshet.compiled_relations(owner_schema name, prefix name)
RETURNS TABLE (relation oid, kind "char", generation integer, part text) LANGUAGE plpgsql STABLE ROWS 20
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY
    SELECT oid, relkind, m[1]::integer, m[2]
    FROM pg_class, regexp_match(substr(relname, length(prefix) + 2), '^(?:v([0-9]+)_)?([0-9]+(?:_[a-z0-9]+)?)$') m
    WHERE relname >= (prefix || '$')::name AND relname < (prefix || '%')::name AND relkind IN ('r', 'v')
      AND relnamespace = to_regnamespace(quote_ident(owner_schema)) AND m IS NOT NULL;
END $$;

CREATE FUNCTION freshet.free_generation(owner_schema name, prefix name) RETURNS integer LANGUAGE sql STABLE
RETURN (SELECT min(n) FROM (SELECT coalesce(array_agg(DISTINCT generation) FILTER (WHERE generation > 0), '{}')
                            FROM freshet.compiled_relations(owner_schema, prefix)) g (taken),
             generate_series(1, cardinality(taken) + 1) n
        WHERE n <> ALL (taken));

-- The statements that drop those of these views and tables that still exist.
CREATE FUNCTION freshet.drop_statements(relations oid[]) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT string_agg(freshet.drop_statement(tableoid, oid), '' ORDER BY relkind)
        FROM pg_class WHERE oid = ANY (relations));

CREATE FUNCTION freshet.drop_generation(owner_schema name, prefix name, of_generation integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    EXECUTE concat(freshet.drop_statements(ARRAY(SELECT relation FROM freshet.compiled_relations(owner_schema, prefix)
                                                 WHERE generation = of_generation)));
END $$;

-- Gives another prefix to the views, tables and indexes whose names have this one.
CREATE FUNCTION freshet.rename_relations(owner_schema name, prefix text, new_prefix text) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name name;
BEGIN
    FOR name IN SELECT relname FROM pg_class
                WHERE relname >= prefix::name AND relname < (prefix || ':')::name
                  AND relnamespace = quote_ident(owner_schema)::regnamespace
    LOOP
        EXECUTE format('ALTER TABLE %I.%I RENAME TO %I', owner_schema, name,
                       new_prefix || substr(name, length(prefix) + 1));
    END LOOP;
END $$;

-- Runs statements unless that would mean waiting for a lock.
CREATE FUNCTION freshet.unless_locked(statements text) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET client_min_messages = warning SET lock_timeout = '1ms' AS $$
BEGIN
    EXECUTE concat(statements);
EXCEPTION WHEN lock_not_available OR object_in_use THEN
    RETURN;
END $$;

-- Drops the functions that the compiler made. Those that are `replaceable` have this format's arguments, and are
-- left to be replaced in place: a dump that has listed a function needs it to exist.
CREATE FUNCTION freshet.drop_functions(owner_schema name, prefix name, replaceable text[]) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    routine oid;
BEGIN
    FOR routine IN SELECT f FROM unnest('{apply,pending,stamp,ticks,recompute}'::text[]) part,
                                 freshet.function_in(owner_schema, prefix || '$' || part) f
                   WHERE f IS NOT NULL AND part <> ALL (replaceable)
    LOOP
        PERFORM freshet.release_function(routine);
        EXECUTE freshet.drop_statement('pg_proc', routine);
    END LOOP;
END $$;

-- What the stages of a generation compute, as the server says it under everything's present names.
CREATE FUNCTION freshet.describe_stages(owner_schema name, prefix name, of_generation integer) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET DateStyle = ISO AS $$
BEGIN
    RETURN ARRAY(
        SELECT concat(part, kind, freshet.meaning(relation),
                      ARRAY(SELECT (attname, atttypid, atttypmod, attcollation) FROM pg_attribute
                            WHERE attrelid = relation AND attnum > 0 ORDER BY attnum),
                      replace(pg_get_viewdef(relation),
                              freshet.generation_prefix(replace(prefix, '"', '""')::name, generation), ''))
        FROM freshet.compiled_relations(owner_schema, prefix) WHERE generation = of_generation ORDER BY part);
END $$;

CREATE FUNCTION freshet.without_locations(tree text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN regexp_replace(tree, ' :(\w*location|stmt_len|\w*list_start|\w*list_end) -?\d+', '', 'g');

-- A hash of all else that a program's rows depend on, which neither a rename nor an identical definition changes.
-- `outline` is the compiler's share. A name counts where a function's text has it. A function of a shared library
-- may be new code under the same definition.
CREATE FUNCTION freshet.semantic_hash(d freshet.definitions, p freshet.programs, outline text, tells_types boolean)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    -- Most views are unfolded into the stages. Of those that a stage or a function still names, only the name shows.
    named oid[] := ARRAY(SELECT oid FROM pg_class WHERE relkind = 'v' AND oid = ANY (freshet.read_through(ARRAY(
        SELECT relation FROM freshet.compiled_relations(d.owner_schema, d.prefix) WHERE generation = p.generation
        UNION SELECT id FROM unnest(p.routines) routine, freshet.named_in_body(routine)
        UNION SELECT refobjid FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = ANY (p.routines)))));
BEGIN
    RETURN md5(concat_ws('|', outline, p.stream_table, p.tracked, freshet.copied_sources(p), p.logs, p.settings,
        p.path, p.effective_mode = 'full', freshet.log_functions(p, '{#columns}'), freshet.data_signature(p),
        ARRAY(SELECT (atttypid, atttypmod, attcollation) FROM pg_attribute
              WHERE attrelid = p.stream_table AND attnum > 0 ORDER BY attnum),
        ARRAY(SELECT index FROM freshet.copy_keys(p)),
        ARRAY(SELECT t::regtype FROM unnest(p.types) t WHERE tells_types OR p.routines <> '{}' ORDER BY t),
        ARRAY(SELECT (to_jsonb(f) - '{proname,pronamespace,proacl,procost,prorows,prosqlbody,proargdefaults}'::text[],
                      freshet.without_locations(concat(prosqlbody, proargdefaults)),
                      CASE WHEN probin IS NOT NULL THEN f.xmin END,
                      (SELECT to_jsonb(a) - 'aggfnoid' FROM pg_aggregate a WHERE aggfnoid = f.oid),
                      ARRAY(SELECT (id, pg_describe_object(class, id, 0))
                            FROM freshet.named_in_body(f.oid) ORDER BY id))
              FROM pg_proc f WHERE oid = ANY (p.routines) ORDER BY oid),
        ARRAY(SELECT freshet.without_locations(tree::text) FROM (
                  SELECT ev_class, ev_action FROM pg_rewrite WHERE ev_class = ANY (p.views) AND ev_type = '1'
                  UNION ALL
                  SELECT adrelid, adbin FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
                  WHERE adrelid = ANY (p.sources) AND attgenerated = 'v') t (relation, tree)
              WHERE p.effective_mode = 'full' OR relation = ANY (named) ORDER BY relation, 1)));
END $$;

-- The present versions of a program's functions and views, and the next ones where those are under way.
CREATE FUNCTION freshet.code_versions(p freshet.programs) RETURNS TABLE (present text, next text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT concat(oid, ' ', xmin), CASE WHEN freshet.row_version(xmin, xmax) IS NULL THEN concat(oid, ' ', xmax) END
    FROM (SELECT oid, xmin, xmax FROM pg_proc WHERE oid = ANY (p.routines)
          UNION ALL SELECT oid, xmin, xmax FROM pg_rewrite WHERE ev_class = ANY (p.views)) c;
END $$;

-- A refresh runs the newest code, whatever its snapshot. So it records the versions that it may have run instead of
-- the compiled ones. If one of those has come and gone, it is not known to have meant the same.
CREATE FUNCTION freshet.newer_code(p freshet.programs) RETURNS text[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(SELECT CASE WHEN present = ANY (p.code_versions) THEN next ELSE 'unknown' END
                 FROM freshet.code_versions(p) WHERE next IS NOT NULL OR present <> ALL (p.code_versions));
END $$;

CREATE FUNCTION freshet.insert_program(p freshet.programs) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO freshet.own_programs (
        owner, owner_schema, prefix, stream_table, compiled_in, schema_hash, generation, semantic_hash, code_versions,
        effective_mode, mode_reason, tracked, polled, parents, compared, uses_clock, views, sources, routines, types,
        objects, replaced, logs, log_columns, key_columns, stages, lookups, nondeterminism, digest_fields, risks,
        collations, searches_text, parses_dates, settings, may_use_policies, path, fallbacks, constraints,
        foreign_keys, checked_in, key_is_unique, source_rows)
    VALUES (p.owner, p.owner_schema, p.prefix, p.stream_table, p.compiled_in, p.schema_hash, p.generation,
            p.semantic_hash, p.code_versions, p.effective_mode, p.mode_reason, p.tracked, p.polled, p.parents,
            p.compared, p.uses_clock, p.views, p.sources, p.routines, p.types, p.objects, p.replaced, p.logs,
            p.log_columns, p.key_columns, p.stages, p.lookups, p.nondeterminism, p.digest_fields, p.risks, p.collations,
            p.searches_text, p.parses_dates, p.settings, p.may_use_policies, p.path, p.fallbacks, p.constraints,
            p.foreign_keys, p.checked_in, p.key_is_unique, freshet.analyzed_rows(p.sources));
END;

-- Stores a program whose stages have just been made, and returns the generation that its functions must use. New
-- stages take the old ones' names if those are free, since tools that empty a database remember its tables.
-- Stages with row types of their own are neither renamed nor given up, as the compiler's text has their names.
CREATE FUNCTION freshet.store_program(d freshet.definitions, p freshet.programs, outline text, tells_types boolean)
RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    old record := freshet.state(d);
    made integer := p.generation;
    is_named boolean := EXISTS (SELECT FROM freshet.compiled_relations(d.owner_schema, d.prefix)
                                WHERE generation = made AND starts_with(part, '0_'));
    keeps boolean;
BEGIN
    SELECT freshet.semantic_hash(d, p, outline, tells_types), ARRAY(SELECT present FROM freshet.code_versions(p))
    INTO p.semantic_hash, p.code_versions;
    -- A constraint that is newly relied on may not have held at the frontier.
    keeps := p.semantic_hash = (old.p).semantic_hash AND coalesce((old.g).newer_code, '{}') <@ p.code_versions
             AND NOT is_named AND p.constraints <@ (old.p).constraints;
    IF keeps THEN
        keeps := freshet.describe_stages(d.owner_schema, d.prefix, made)
                 = freshet.describe_stages(d.owner_schema, d.prefix, (old.p).generation);
    END IF;
    IF keeps THEN
        PERFORM freshet.drop_generation(d.owner_schema, d.prefix, made);
        p.generation := (old.p).generation;
    END IF;
    SELECT coalesce(array_agg(relation ORDER BY relation) FILTER (WHERE generation = p.generation), '{}')
           || ARRAY(SELECT id FROM unnest(p.logs) log, unnest('{#log,#chunks}'::text[]) part,
                                   freshet.relation_in(d.owner_schema, log || part) id WHERE id IS NOT NULL),
           coalesce(array_agg(relation) FILTER (WHERE generation IS DISTINCT FROM p.generation), '{}')
    INTO p.objects, p.replaced FROM freshet.compiled_relations(d.owner_schema, d.prefix);
    IF p.replaced <> '{}' AND NOT freshet.is_being_dumped(d.owner_schema) THEN
        PERFORM freshet.unless_locked(freshet.drop_statements(p.replaced));
        p.replaced := ARRAY(SELECT oid FROM pg_class WHERE oid = ANY (p.replaced));
    END IF;
    IF keeps IS NOT TRUE AND NOT is_named AND freshet.free_generation(d.owner_schema, d.prefix) < made THEN
        p.generation := freshet.free_generation(d.owner_schema, d.prefix);
        PERFORM freshet.rename_relations(d.owner_schema, freshet.generation_prefix(d.prefix, made),
                                         freshet.generation_prefix(d.prefix, p.generation));
    END IF;
    -- Without its mark, so that a constraint which has gone since it was read leaves the program stale.
    p.schema_hash := split_part((freshet.fingerprint(d, p)).schema_hash, '/', 1);

    UPDATE freshet.own_programs SET schema_hash = NULL
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix);
    PERFORM freshet.drop_functions(d.owner_schema, d.prefix,
                                   CASE WHEN (old.p).owner IS NULL THEN '{}'
                                        WHEN p.effective_mode = 'full' THEN '{pending,stamp,recompute}'
                                        ELSE '{apply,pending,stamp,ticks,recompute}' END::text[]);
    PERFORM freshet.forget(d.owner_schema, d.prefix), freshet.insert_program(p);
    PERFORM freshet.start_progress(d) WHERE keeps IS NOT TRUE;
    RETURN p.generation;
END $$;
