-- Programs name built-in functions and operators without a schema, so their path must hold no rival.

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
            WHERE ev_class = freshet.relation_in(d.owner_schema, d.prefix || '$query'));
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
    WHERE oid = freshet.function_in(d.owner_schema, d.prefix || '$recompute') AND starts_with(setting, 'search_path=')
      AND setting <> 'search_path=pg_catalog, pg_temp';
END;
