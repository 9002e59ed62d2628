-- What the service role needs. The catalog's owner makes a private schema for each role.
DECLARE
    service name := coalesce(${service:L}, current_user);
    privilege text;
    owner name;
BEGIN
    FOREACH privilege IN ARRAY ARRAY['CONNECT', 'TEMPORARY', 'CREATE'] LOOP
        CONTINUE WHEN privilege = 'CREATE' AND EXISTS (
            SELECT FROM pg_namespace WHERE nspname = 'freshet' AND pg_get_userbyid(nspowner) <> service);
        CONTINUE WHEN has_database_privilege(service, current_database(), privilege);
        IF NOT has_database_privilege(current_database(), privilege || ' WITH GRANT OPTION') THEN
            RAISE insufficient_privilege USING
                MESSAGE = format('role %I cannot grant %s on database %I', current_user, privilege,
                                 current_database()),
                HINT = 'Install as a superuser or the database''s owner, with --service-role.';
        END IF;
        EXECUTE format('GRANT %s ON DATABASE %I TO %I', privilege, current_database(), service);
    END LOOP;
    -- In a superuser's catalog, this lets it prune the history and announce problems.
    IF NOT has_function_privilege(service, to_regproc('freshet.keeper'), 'EXECUTE') THEN
        EXECUTE format('GRANT EXECUTE ON FUNCTION freshet.keeper TO %I', service);
    END IF;
    FOREACH owner IN ARRAY ARRAY[${owners}]::name[] LOOP
        CONTINUE WHEN pg_has_role(service, owner, 'USAGE');
        EXECUTE format('GRANT %I TO %I', owner, service);
    END LOOP;
END
