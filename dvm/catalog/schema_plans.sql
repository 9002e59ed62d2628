-- The plans that sessions keep. PL/pgSQL plans each statement of a compiled function once in a session. It keeps the
-- plan until the function is replaced or a table is altered or analyzed, and never frees that of a dropped function.

-- Frees what this session keeps of a PL/pgSQL function, by compiling an empty one in its place. That is then undone.
-- A polymorphic function is compiled for its callers' types, so it must be called, with `arguments`.
CREATE FUNCTION freshet.release_function(routine regproc, arguments text DEFAULT NULL) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET check_function_bodies = on SET client_min_messages = error AS $$
BEGIN
    EXECUTE format('CREATE OR REPLACE FUNCTION %s(%s) RETURNS %s LANGUAGE plpgsql AS ''BEGIN END''',
                   routine, pg_get_function_arguments(routine), pg_get_function_result(routine));
    IF arguments IS NOT NULL THEN
        EXECUTE format('SELECT %s(%s)', routine, arguments);
    END IF;
    RAISE SQLSTATE 'FR001';
-- An event trigger may refuse, which costs only memory.
EXCEPTION WHEN OTHERS THEN
    RETURN;
END $$;

-- Makes every session plan a stream table's functions again.
CREATE FUNCTION freshet.discard_plans(d freshet.definitions) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    routine regproc;
BEGIN
    FOR routine IN SELECT f FROM unnest('{$apply,$recompute,$ticks}'::text[]) part,
                                 freshet.function_in(d.owner_schema, d.prefix || part) f WHERE f IS NOT NULL
    LOOP
        EXECUTE format('ALTER FUNCTION %s COST 100', routine);
    END LOOP;
END $$;

CREATE FUNCTION freshet.state_tables(p freshet.programs) RETURNS oid[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(SELECT oid FROM pg_class WHERE oid = ANY (p.objects) AND relname ~ '_(rows|ahead)$' ORDER BY oid);
END $$;

-- The size of each table as a power of two pages, or NULL if one of them is locked. The smallest all count as one size.
CREATE FUNCTION freshet.size_classes(relations oid[]) RETURNS integer[] LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
BEGIN
    RETURN ARRAY(SELECT floor(log(2, greatest(pg_relation_size(relation) / current_setting('block_size')::integer, 4)))
                 FROM unnest(relations) relation);
EXCEPTION WHEN lock_not_available THEN
    RETURN NULL;
END $$;

-- A plan that scans a small table goes bad as that grows, and ANALYZE may be long in coming. So once a table is four
-- times the least size for which a plan may have been made, the plans are discarded.
-- This is called after each refresh that is not quick. Those include the ones that plan, and those with a bad plan.
CREATE FUNCTION freshet.review_plans(d freshet.definitions, g freshet.progress, relations oid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = error SET lock_timeout = '1ms' AS $$
DECLARE
    sizes integer[] := freshet.size_classes(relations);
    smallest integer[];
    has_grown boolean;
BEGIN
    IF sizes IS NULL OR sizes = g.planned_sizes THEN
        RETURN;
    END IF;
    SELECT array_agg(least(size, planned) ORDER BY n), bool_or(size >= planned + 2) INTO smallest, has_grown
    FROM unnest(sizes, g.planned_sizes) WITH ORDINALITY s (size, planned, n) WHERE size IS NOT NULL;
    IF has_grown THEN
        smallest := sizes;
        BEGIN
            PERFORM freshet.discard_plans(d);
        -- Neither a lock nor an event trigger that refuses may fail the refresh.
        EXCEPTION WHEN OTHERS THEN
            RAISE DEBUG 'the plans of % stay: %', d.stream_table, SQLERRM;
        END;
    END IF;
    UPDATE freshet.own_progress SET planned_sizes = smallest
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix)
      AND planned_sizes IS DISTINCT FROM smallest;
END $$;

-- The rows of each source, with its partitions, when it was last analyzed.
CREATE FUNCTION freshet.analyzed_rows(sources oid[]) RETURNS real[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(SELECT (SELECT coalesce(sum(reltuples), 0) FROM pg_class
                         WHERE oid = ANY (freshet.descendants(ARRAY[source])) AND relkind <> 'p' AND reltuples > 0)
                 FROM unnest(sources) WITH ORDINALITY s (source, n) ORDER BY n);
END $$;

-- Whether a source has ten times the rows that a program was compiled for.
CREATE FUNCTION freshet.has_grown(p freshet.programs) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN EXISTS (SELECT FROM unnest(freshet.analyzed_rows(p.sources), p.source_rows) r (rows, before)
                   WHERE rows >= 10 * greatest(before, 1000));
END $$;

-- The compiler's choices follow the statistics too. This says whether to compile a table again, because a source now
-- has ten times the rows that it was compiled for. That is said once, whether or not compiling then succeeds. Other
-- stages would need a recomputation, so unless one `is_wanted` anyway, it must be too short for readers to mind.
CREATE FUNCTION freshet.note_outgrown(d freshet.definitions, p freshet.programs, g freshet.progress, is_wanted boolean)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    present real[] := freshet.analyzed_rows(p.sources);
BEGIN
    IF present = p.source_rows OR NOT freshet.has_grown(p)
       OR NOT is_wanted AND freshet.recomputation_seconds(g, (SELECT sum(r) FROM unnest(present) r))
                            > greatest(0.5, extract(epoch FROM d.period) / 10) THEN
        RETURN false;
    END IF;
    UPDATE freshet.own_programs SET source_rows = present
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix);
    RETURN true;
END $$;
