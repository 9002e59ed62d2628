-- Moves what hangs on the former catalog over to the new one, and drops the former.
DECLARE
    former oid := '"freshet former"'::regnamespace;
    h record;
    capture regprocedure;
    statement text;
    dependent record;
    blockers text;
BEGIN
    IF ${is_trusted} THEN
        -- Every format has the same first columns, but not the same names for them.
        INSERT INTO freshet.progress (owner, owner_schema, prefix, cluster_id, number, refreshed_at, data_as_of,
                                      last_action, last_duration)
        SELECT owner, owner_schema, prefix, freshet.cluster_id(), number, refreshed_at, data_as_of, last_action,
               last_duration
        FROM "freshet former".progress g (owner, owner_schema, prefix, cluster_id)
        WHERE cluster_id LIKE (pg_control_system()).system_identifier || '/' || former;
        INSERT INTO freshet.history
        SELECT (jsonb_populate_record(NULL::freshet.history, to_jsonb(o))).*
        FROM (SELECT * FROM "freshet former".history kept (owner, owner_schema, prefix)) o
        WHERE (owner, owner_schema, prefix) IN (SELECT owner, owner_schema, prefix FROM freshet.progress);
        -- What was not for every role stays so.
        FOR statement IN
            WITH rights AS (
                SELECT format('SELECT ON freshet.%I', relname) AS what, relacl AS acl, 'SELECT' AS privilege
                FROM pg_class WHERE (relnamespace, relkind) = (former, 'v')
                  AND freshet.relation_in('freshet', relname) IS NOT NULL
                UNION ALL
                SELECT format('EXECUTE ON FUNCTION %s', freshet.function_in('freshet', proname)::regprocedure),
                       proacl, 'EXECUTE'
                FROM pg_proc WHERE pronamespace = former AND freshet.function_in('freshet', proname) IS NOT NULL)
            SELECT format('REVOKE %1$s FROM PUBLIC; GRANT %1$s TO %2$s', what, string_agg(grantee::regrole::text, ', '))
            FROM rights, aclexplode(acl) WHERE privilege_type = privilege GROUP BY what HAVING min(grantee) <> 0
        LOOP
            EXECUTE statement;
        END LOOP;
    END IF;

    FOR h IN SELECT nspname AS owner_schema, owner, pg_has_role(owner, 'USAGE') AS is_served,
                    pg_has_role(nspowner, 'USAGE') AS is_ours
             FROM pg_namespace, freshet.owner_of(nspname) owner
             WHERE owner IS NOT NULL AND NOT EXISTS (
                 SELECT FROM pg_namespace m
                 WHERE m.nspname = freshet.queue_schema(pg_namespace.nspname) AND NOT pg_has_role(m.nspowner, 'USAGE'))
    LOOP
        -- Logged keys and subscribers' changes are of no use after a recomputation.
        IF EXISTS (SELECT FROM pg_namespace
                   WHERE nspname = freshet.queue_schema(h.owner_schema)
                     AND pg_get_userbyid(nspowner) <> current_user) THEN
            EXECUTE format('DROP SCHEMA %I CASCADE', freshet.queue_schema(h.owner_schema));
        END IF;
        EXECUTE format('DROP TABLE IF EXISTS %1$I.inbox, %1$I.outbox CASCADE', freshet.queue_schema(h.owner_schema));
        PERFORM freshet.make_counts(h.owner_schema);
        IF h.is_served AND h.is_ours THEN
            EXECUTE format('GRANT USAGE, CREATE ON SCHEMA %I TO %s', h.owner_schema, h.owner::regrole);
        END IF;

        -- Format 1 kept the counts of changes in the history itself.
        IF ${is_trusted} AND to_regproc('"freshet former".format_1') IS NOT NULL THEN
            EXECUTE format('INSERT INTO %I.counts SELECT prefix, started_at, changes'
                           ' FROM "freshet former".history kept (owner, owner_schema, prefix)'
                           ' WHERE (owner, owner_schema) = ($1, $2) AND changes IS NOT NULL'
                           ' AND (owner, owner_schema, prefix)'
                           ' IN (SELECT owner, owner_schema, prefix FROM freshet.progress)',
                           freshet.queue_schema(h.owner_schema)) USING h.owner, h.owner_schema;
        END IF;
        -- Its capture functions let a writer run code as their owner. They log nothing from here on, and
        -- compiling makes them anew. Those that cannot be replaced from here are dropped, if that can be done.
        FOR capture IN SELECT p.oid FROM pg_proc p
                       WHERE pronamespace = quote_ident(h.owner_schema)::regnamespace AND proname LIKE '%#capture'
                         AND prosrc LIKE '%chunk record;%' AND (h.is_served OR h.is_ours)
        LOOP
            EXECUTE format(CASE WHEN h.is_served THEN 'CREATE OR REPLACE FUNCTION %s RETURNS trigger LANGUAGE plpgsql'
                                                      ' AS ''BEGIN RETURN NULL; END'''
                                ELSE 'DROP FUNCTION %s CASCADE' END, capture);
        END LOOP;
    END LOOP;

    -- What Freshet made is made again. Nothing of the user's may go, so their views and functions are
    -- pointed at the new catalog, with their owners' rights.
    FOR dependent IN
        SELECT DISTINCT o.type || ' ' || o.identity AS name, coalesce(relowner, proowner) AS owner,
               replace(coalesce(pg_get_functiondef(p.oid), 'CREATE OR REPLACE VIEW ' || v.oid::regclass
                                || coalesce(' WITH (' || array_to_string(reloptions, ', ') || ')', '')
                                || ' AS ' || pg_get_viewdef(v.oid)), '"freshet former".', 'freshet.') AS sql
        FROM pg_depend CROSS JOIN pg_identify_object(classid, objid, 0) o
        LEFT JOIN pg_proc p ON (p.tableoid, p.oid) = (classid, objid) AND prokind <> 'a'
        LEFT JOIN pg_rewrite r ON (r.tableoid, r.oid) = (classid, objid) AND ev_type = '1'
        LEFT JOIN pg_class v ON (v.oid, relkind) = (ev_class, 'v') AND relpersistence <> 't'
        WHERE deptype = 'n' AND (refclassid, refobjid) IN (
                  SELECT tableoid, oid FROM pg_class WHERE relnamespace = former
                  UNION ALL SELECT tableoid, oid FROM pg_proc WHERE pronamespace = former
                  UNION ALL SELECT tableoid, oid FROM pg_type WHERE typnamespace = former)
          AND o.identity !~ '"freshet former"\.|\$v?\d+(_\w+)?"$|^(freshet_\w+|log_truncation) on '
                            '|^("_RETURN" on )?"?freshet_.*([.$]gate|#cap"\(\))'
    LOOP
        BEGIN
            PERFORM freshet.as_owner(dependent.owner,
                                     format('%I.gate', freshet.owner_schema_of(pg_get_userbyid(dependent.owner))),
                                     dependent.sql, false)
            WHERE dependent.sql IS NOT NULL AND pg_has_role(dependent.owner, 'USAGE');
            CONTINUE WHEN FOUND;
        EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
            NULL;
        END;
        blockers := concat_ws(', ', blockers, dependent.name);
    END LOOP;
    IF blockers IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('the catalog must be installed again, and these depend on it: %s', blockers),
            HINT = 'Drop them, and make them again afterwards.';
    END IF;
    DROP SCHEMA "freshet former" CASCADE;

    PERFORM freshet.as_owner(owner, format('%I.gate', owner_schema),
                             format('SELECT freshet.remake_objects(freshet.definition(%s::oid))',
                                    stream_table::oid), false)
    FROM freshet.definitions d WHERE pg_has_role(owner, 'USAGE') AND freshet.breakage(d) IS NULL;
END
