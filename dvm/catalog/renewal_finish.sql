-- Moves what hangs on the former catalog over to the new one, and drops the former.
DECLARE
    former oid := '"freshet former"'::regnamespace;
    gate record;
    blockers text;
BEGIN
    IF ${is_trusted} THEN
        INSERT INTO freshet.progress (owner, home, stem, witness, number, refreshed_at, data_as_of)
        SELECT owner, home, stem, freshet.witness(), number, refreshed_at, data_as_of FROM "freshet former".progress
        WHERE witness LIKE (pg_control_system()).system_identifier || '/' || former;
        INSERT INTO freshet.history
        SELECT (jsonb_populate_record(NULL::freshet.history, to_jsonb(h))).* FROM "freshet former".history h
        WHERE (owner, home, stem) IN (SELECT owner, home, stem FROM freshet.progress);
    END IF;

    FOR gate IN
        SELECT DISTINCT c.oid::regclass::text AS name, relowner::regrole, nspname
        FROM pg_proc p JOIN pg_depend ON (refclassid, refobjid) = (p.tableoid, p.oid)
        JOIN pg_rewrite r ON (r.tableoid, r.oid) = (classid, objid)
        JOIN pg_class c ON c.oid = ev_class AND relkind = 'm' JOIN pg_namespace n ON n.oid = relnamespace
        WHERE (pronamespace, proname) = (former, 'run_job') AND nspname LIKE 'freshet\_%'
    LOOP
        IF EXISTS (SELECT FROM pg_namespace
                   WHERE nspname = freshet.mail(gate.nspname) AND pg_get_userbyid(nspowner) <> current_user) THEN
            EXECUTE format('DROP SCHEMA %I CASCADE', freshet.mail(gate.nspname));
        END IF;
        EXECUTE format('GRANT USAGE, CREATE ON SCHEMA %1$I TO %2$s; DROP MATERIALIZED VIEW %3$s;'
                       'SELECT freshet.create_gate(%3$L); ALTER MATERIALIZED VIEW %3$s OWNER TO %2$s',
                       gate.nspname, gate.relowner, gate.name);
        PERFORM freshet.seal_table(gate.name::regclass);
    END LOOP;

    -- What the compiler made is made again. Nothing of the user's may go.
    SELECT string_agg(DISTINCT o.type || ' ' || o.identity, ', ') INTO blockers
    FROM pg_depend, pg_identify_object(classid, objid, 0) o
    WHERE deptype = 'n' AND (refclassid, refobjid) IN (
              SELECT tableoid, oid FROM pg_class WHERE relnamespace = former
              UNION ALL SELECT tableoid, oid FROM pg_proc WHERE pronamespace = former
              UNION ALL SELECT tableoid, oid FROM pg_type WHERE typnamespace = former)
      AND o.identity !~ '"freshet former"\.|\$\d+(_\w+)?"$|^freshet_\w+ on ';
    IF blockers IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = 'the catalog must be installed again, and other objects depend on it',
            DETAIL = format('They are: %s.', blockers), HINT = 'Drop them, and make them again afterwards.';
    END IF;
    DROP SCHEMA "freshet former" CASCADE;
END
