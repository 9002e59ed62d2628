-- Users' code that runs when a stream table is written: its triggers, and the functions of its indexes
-- and constraints. That looks for names on the creator's search_path. Unless it sets its own, a program has that
-- path too, but only then, since whoever may create functions there could overload
-- those that the program calls.

CREATE FUNCTION freshet.has_own_path(settings text[]) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN EXISTS (SELECT FROM unnest(settings) s WHERE starts_with(s, 'search_path='));

-- Fails if a program must not run on a path, as another role's function or operator there could stand in
-- for a built-in one. Those are trusted who could change what the query does anyway.
CREATE FUNCTION freshet.require_safe_path(d freshet.definitions, path text) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    schemas name[];
    rival record;
BEGIN
    PERFORM set_config('search_path', path, true);
    schemas := pg_catalog.current_schemas(false);
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
    FOR rival IN
        SELECT pg_describe_object(classid, objid, 0) AS name, o.owner::regrole
        FROM pg_namespace n JOIN pg_depend ON (refclassid, refobjid) = (n.tableoid, n.oid), LATERAL (
            SELECT proowner FROM pg_proc p WHERE classid = 'pg_proc'::regclass AND oid = objid
               AND EXISTS (SELECT FROM pg_proc WHERE (proname, pronamespace) = (p.proname, 11) OFFSET 0)
            UNION ALL
            SELECT oprowner FROM pg_operator WHERE classid = 'pg_operator'::regclass AND oid = objid OFFSET 0) o (owner)
        WHERE nspname = ANY (schemas) AND classid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
          AND NOT pg_has_role(o.owner, d.owner, 'MEMBER') AND NOT pg_has_role(o.owner, nspowner, 'MEMBER')
    LOOP
        CONTINUE WHEN rival.owner IN (
            SELECT coalesce((SELECT relowner FROM pg_class WHERE (tableoid, oid) = (refclassid, refobjid)),
                            (SELECT proowner FROM pg_proc WHERE (tableoid, oid) = (refclassid, refobjid)),
                            (SELECT oprowner FROM pg_operator WHERE (tableoid, oid) = (refclassid, refobjid)))
            FROM pg_rewrite r JOIN pg_depend ON (classid, objid) = (r.tableoid, r.oid)
            WHERE ev_class = freshet.relation_in(d.home, d.stem || '$query'));
        RAISE insufficient_privilege USING
            MESSAGE = format('stream table %s could come to run %s, which belongs to role %s',
                             d.stream_table, rival.name, rival.owner),
            DETAIL = 'That has the name of a built-in one, and is on a search_path that the refresh needs.',
            HINT = 'Drop it or give it another owner. Or give the table''s functions their own SET search_path.';
    END LOOP;
END $$;

-- The same for the path that a table's program has.
CREATE FUNCTION freshet.require_safe_program(d freshet.definitions) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    SELECT freshet.require_safe_path(d, substr(setting, length('search_path=') + 1))
    FROM pg_proc, unnest(proconfig) setting
    WHERE oid = freshet.function_in(d.home, d.stem || '$recompute') AND starts_with(setting, 'search_path=')
      AND setting <> 'search_path=pg_catalog, pg_temp';
END;

-- A foreign key's action also runs the code of the table that references this one.
CREATE FUNCTION freshet.has_table_code(relation oid) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_hashjoin = off
SET enable_mergejoin = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    written oid[] := ARRAY[relation];
    more oid[] := written;
BEGIN
    LOOP
        more := ARRAY(SELECT tgconstrrelid FROM pg_trigger
                      WHERE tgrelid = ANY (more) AND tgconstrrelid <> ALL (written) AND tgisinternal
                        AND tgfoid::regproc::text ~ '^"RI_FKey_(cascade|set)');
        EXIT WHEN more = '{}';
        more := freshet.members(more);
        written := written || more;
    END LOOP;
    RETURN EXISTS (
        SELECT FROM pg_depend part JOIN pg_depend uses USING (classid, objid)
        WHERE part.refclassid = 'pg_class'::regclass AND part.refobjid = ANY (written) AND part.deptype = 'a'
          AND uses.refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
          AND NOT EXISTS (SELECT FROM pg_proc p
                          WHERE (p.tableoid, p.oid) = (uses.refclassid, uses.refobjid)
                            AND (proname ~ '[$#]' OR pronamespace = 'freshet'::regnamespace
                                 OR freshet.has_own_path(proconfig))));
END $$;

-- Adds the creator's path to a program, or takes it away. The stages need not be compiled again.
CREATE FUNCTION freshet.fit_path(d freshet.definitions, has_code boolean, creators_path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own_path text;
BEGIN
    UPDATE freshet.own_programs SET has_table_code = has_code
    WHERE (owner, home, stem) = (d.owner, d.home, d.stem) RETURNING path INTO own_path;
    PERFORM freshet.pin_setting(routine, 'search_path',
                                freshet.safe_path(concat_ws(', ', own_path, CASE WHEN has_code THEN creators_path END)))
    FROM unnest('{$apply,$recompute}'::text[]) part, freshet.function_in(d.home, d.stem || part) routine
    WHERE routine IS NOT NULL;
END $$;
