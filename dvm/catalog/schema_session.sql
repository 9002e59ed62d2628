-- What a query takes from the session that runs it. The search is by text, so that it can follow the
-- bodies of functions, and needs no compiled program.

-- The views, policies and functions that reading a view may run as the caller. `guarded` is the table
-- whose policy leads there. A body that is kept as text may use any object whose name it has.
CREATE FUNCTION freshet.code_behind(view oid) RETURNS TABLE (routine oid, guarded oid, code text)
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on
SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    me oid := quote_ident(current_user)::regrole;
BEGIN
    RETURN QUERY
    WITH RECURSIVE reach(class, id, reader, origin) AS (
        SELECT 'pg_class'::regclass::oid, view, me, 0::oid
        UNION
        SELECT n.* FROM reach, LATERAL (
            SELECT r.tableoid, r.oid,
                   CASE WHEN reloptions && '{security_invoker=true,security_invoker=on}'
                        THEN me ELSE relowner END, origin
            FROM pg_class c JOIN pg_rewrite r ON ev_class = c.oid AND ev_type = '1'
            WHERE (c.tableoid, c.oid, relkind) = (class, id, 'v')
            UNION ALL
            SELECT y.tableoid, y.oid, reader, id
            FROM pg_class c JOIN pg_policy y ON polrelid = c.oid AND polcmd IN ('r', '*')
            WHERE (c.tableoid, c.oid) = (class, id) AND relrowsecurity
              AND (relforcerowsecurity OR NOT pg_has_role(reader, relowner, 'USAGE'))
              AND NOT (SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE oid = reader)
              AND EXISTS (SELECT FROM unnest(polroles) r
                          WHERE CASE r WHEN 0 THEN true ELSE pg_has_role(reader, r, 'USAGE') END)
            UNION ALL
            SELECT refclassid, refobjid,
                   CASE refclassid WHEN 'pg_class'::regclass THEN coalesce(definer, reader) ELSE me END, origin
            FROM pg_depend LEFT JOIN (SELECT proowner AS definer FROM pg_proc p
                                      WHERE (p.tableoid, p.oid) = (class, id) AND prosecdef) p ON true
            WHERE (classid, objid, deptype) = (class, id, 'n') AND class <> 'pg_class'::regclass
              AND refclassid IN ('pg_class'::regclass, 'pg_proc'::regclass, 'pg_operator'::regclass)
              AND NOT EXISTS (SELECT FROM pg_policy y WHERE (y.tableoid, y.oid) = (class, id)
                                 AND strpos(concat(polqual), ' ' || refobjid || ' ') = 0)
            UNION ALL
            SELECT o.*, coalesce((SELECT proowner FROM pg_proc WHERE oid = reach.id AND prosecdef), reader), origin
            FROM freshet.named_in_body(reach.id) o WHERE reach.class = 'pg_proc'::regclass) n)
    SELECT DISTINCT CASE class WHEN 'pg_proc'::regclass THEN id END, nullif(origin, 0), CASE class
        WHEN 'pg_rewrite'::regclass THEN (SELECT pg_get_viewdef(ev_class) FROM pg_rewrite WHERE oid = id)
        WHEN 'pg_policy'::regclass THEN (SELECT pg_get_expr(polqual, polrelid) FROM pg_policy WHERE oid = id)
        ELSE (SELECT concat_ws(' ', pg_get_function_arguments(id), prosrc, pg_get_function_sqlbody(id))
              FROM pg_proc WHERE oid = id) END
    FROM reach WHERE class NOT IN ('pg_class'::regclass, 'pg_operator'::regclass);
END $$;

-- The settings of the extensions that these functions belong to. A library defines them only once it
-- is loaded, which preparing a call does.
CREATE FUNCTION freshet.extension_settings(routines oid[]) RETURNS SETOF text LANGUAGE plpgsql ROWS 5
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    extension record;
    prefixes text[];
BEGIN
    FOR extension IN
        SELECT DISTINCT ON (probin) e.oid, extname, probin, p.oid::regproc AS routine, proargtypes::oid[] AS types
        FROM pg_proc p JOIN pg_depend ON (classid, objid, deptype) = (p.tableoid, p.oid, 'e')
        JOIN pg_extension e ON e.oid = refobjid
        WHERE p.oid = ANY (routines) AND probin IS NOT NULL AND prokind = 'f'
        ORDER BY probin, EXISTS (SELECT FROM pg_type WHERE oid = ANY (proargtypes) AND typtype = 'p')
    LOOP
        BEGIN
            EXECUTE format('SELECT %s(%s) LIMIT 0', extension.routine, array_to_string(
                ARRAY(SELECT format('(SELECT NULL::%s)', t::regtype) FROM unnest(extension.types) t), ', '));
        EXCEPTION WHEN syntax_error_or_access_rule_violation OR feature_not_supported THEN
            NULL;
        END;
        prefixes := prefixes || ARRAY[extension.extname::text, substring(extension.probin FROM '[^/]*$')]
                    || ARRAY(SELECT amname::text FROM pg_am a
                             JOIN pg_depend ON (classid, objid, refobjid) = (a.tableoid, a.oid, extension.oid));
    END LOOP;
    IF prefixes IS NOT NULL THEN
        RETURN QUERY SELECT name FROM pg_settings
                     WHERE split_part(name, '.', 1) = ANY (prefixes) AND context = 'user';
    END IF;
END $$;

-- The settings that a view reads by name or through an extension. `problem` tells of a policy that
-- depends on the session in a way that no setting can pin.
CREATE FUNCTION freshet.session_inputs(view oid, OUT settings text[], OUT problem text) LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    computed_name constant text := '(current_setting)"?\s*\((?!\s*''[\w.$]+''(?:::text)?\s*[,)])';
    of_session constant text :=
        '\m(session_user|system_user|inet_client_(?:addr|port)|pg_backend_pid|pg_my_temp_schema|pg_temp'
        '|current_query|currval|lastval|pg_settings|pg_stat_(?:activity|ssl|gssapi))\M'
        '|(current_setting)"?\s*\(\s*''(?:role|session_authorization|is_superuser|application_name)'''
        || '|' || computed_name;
BEGIN
    WITH codes AS MATERIALIZED (SELECT * FROM freshet.code_behind(view)),
    -- Where a name is computed, any constant of the form of a custom setting may be it.
    names AS (
        SELECT lower(m[1]) AS name FROM codes, regexp_matches(code, 'current_setting"?\s*\(\s*''([\w.$]+)''', 'gi') m
        UNION
        SELECT lower(m[1]) FROM codes, regexp_matches(code, '\mshow\s+([\w.$]+)', 'gi') m
        UNION
        SELECT lower(m[1]) FROM codes, regexp_matches(code, '''([a-z_]\w*(?:\.[a-z_]\w*)+)''', 'gi') m
        WHERE EXISTS (SELECT FROM codes WHERE code ~* computed_name)
        EXCEPT
        SELECT lower(m[1]) FROM codes, regexp_matches(code, 'set_config"?\s*\(\s*''([\w.$]+)''', 'gi') m
        EXCEPT
        SELECT lower(split_part(s, '=', 1)) FROM codes JOIN pg_proc p ON p.oid = routine, unnest(proconfig) s)
    SELECT ARRAY(SELECT name FROM names WHERE name ~ '^(?!freshet\.)\w+(\.[\w$]+)+$'
                 UNION SELECT s.name FROM pg_settings s
                       WHERE EXISTS (SELECT FROM names WHERE name !~ '\.') AND lower(s.name) IN (TABLE names)
                         AND context = 'user' AND s.name !~ '^(transaction_|application_name|client_encoding)'
                 UNION SELECT freshet.extension_settings(ARRAY(SELECT routine FROM codes))
                 ORDER BY 1),
           (SELECT format('A policy of %s uses %s, which depends on the session.', guarded::regclass,
                          lower(coalesce(m[1], m[2], m[3])))
            FROM codes, regexp_match(code, of_session, 'i') m WHERE guarded IS NOT NULL AND m IS NOT NULL
            ORDER BY 1 LIMIT 1)
    INTO settings, problem;
END $$;

-- The same for a stream table, which fails if its rows would depend on who refreshes it.
CREATE FUNCTION freshet.settings_read(d freshet.definitions) RETURNS text[] LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    inputs record := freshet.session_inputs(freshet.relation_in(d.owner_schema, d.prefix || '$query'));
BEGIN
    IF inputs.problem IS NOT NULL THEN
        RAISE feature_not_supported USING
            MESSAGE = format('the rows of stream table %s would depend on who refreshes it', d.stream_table),
            DETAIL = inputs.problem,
            HINT = 'Give it an owner to whom that policy does not apply, or write the policy with current_user.';
    END IF;
    RETURN inputs.settings;
END $$;
