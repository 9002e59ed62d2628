-- An owner's home: the private schema that holds its logs, state and functions.

-- The longest start of `wanted` that leaves room for suffixes, without our separators.
CREATE FUNCTION freshet.short_name(wanted text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN (SELECT translate(left(wanted, max(n)), '$#', '__') FROM generate_series(1, 36) n
        WHERE octet_length(left(wanted, n)) <= 36);

-- A stem, made from a table's name, that no function "<stem><suffix>" of the home has yet.
CREATE FUNCTION freshet.free_stem(home name, schema name, name name, suffix text) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT stem
        FROM (SELECT generate_series(1, 100000)) s (n),
             concat(freshet.short_name(concat(nullif(schema, 'public') || '_', name)),
                    '_' || nullif(n, 1)) stem
        WHERE freshet.function_in(home, stem || suffix) IS NULL LIMIT 1);

-- Takes back whatever default privileges granted on a table or view, and the row-level security that
-- an event trigger may have switched on.
CREATE FUNCTION freshet.seal_table(relation regclass) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee text;
BEGIN
    FOR grantee IN SELECT DISTINCT coalesce(nullif(a.grantee, 0)::regrole::text, 'PUBLIC')
                   FROM pg_class c, aclexplode(c.relacl) a WHERE c.oid = relation AND a.grantee <> c.relowner
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', relation, grantee);
    END LOOP;
    IF (SELECT relrowsecurity FROM pg_class WHERE oid = relation) THEN
        EXECUTE format('ALTER TABLE %s DISABLE ROW LEVEL SECURITY', relation);
    END IF;
END $$;

-- The same for all of the caller's in a schema, whose new tables are also kept out of publications.
CREATE FUNCTION freshet.seal(schema name) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM freshet.seal_table(oid) FROM pg_class
    WHERE relnamespace = quote_ident(schema)::regnamespace AND (relacl IS NOT NULL OR relrowsecurity)
      AND pg_get_userbyid(relowner) = current_user;
    PERFORM freshet.unpublish_new(schema);
END $$;

-- Makes a schema that only its owner may use, whatever default privileges say.
CREATE FUNCTION freshet.make_schema(schema name, owner oid) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee oid;
BEGIN
    EXECUTE format('CREATE SCHEMA %I AUTHORIZATION %s', schema, owner::regrole);
    FOR grantee IN SELECT DISTINCT a.grantee FROM pg_namespace n, aclexplode(n.nspacl) a
                   WHERE n.nspname = schema AND a.grantee <> n.nspowner LOOP
        EXECUTE format('REVOKE ALL ON SCHEMA %I FROM %s', schema,
                       coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'));
    END LOOP;
EXCEPTION WHEN unique_violation OR duplicate_schema THEN
    RETURN;
END $$;

-- Whose home a schema is, or NULL.
CREATE FUNCTION freshet.home_owner(home name) RETURNS oid LANGUAGE sql STABLE
RETURN (SELECT relowner FROM pg_class
        WHERE oid = freshet.relation_in(home, 'creating') AND relkind = 'v' AND home LIKE E'freshet\\_%');

-- An owner need not have the right to create schemas, so the catalog's owner makes this one. It is
-- the role's own where that can be, or only a superuser could restore the role's objects into it.
CREATE FUNCTION freshet.make_home(role oid) RETURNS name LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    role_name text := (SELECT rolname FROM pg_roles WHERE oid = role);
    home name := 'freshet_' || freshet.short_name(role_name)
                 || CASE WHEN freshet.short_name(role_name) = role_name THEN ''
                         ELSE '_' || left(md5(role_name), 8) END;
    keeper oid;
BEGIN
    -- After a restore with --no-owner, or a renaming of roles, the name may be another's.
    IF freshet.home_owner(home) <> role THEN
        home := left(home, 44) || '_' || left(md5(role_name || '/'), 8);
    END IF;
    keeper := (SELECT nspowner FROM pg_namespace WHERE nspname = home);
    -- A home is a place to create things in, so it is for those who have one already, or own a table.
    IF keeper IS NULL AND NOT has_database_privilege(role, current_database(), 'CREATE')
       AND NOT EXISTS (SELECT FROM pg_namespace WHERE nspname !~ '^pg_' AND has_schema_privilege(role, oid, 'CREATE'))
       AND NOT EXISTS (SELECT FROM pg_class WHERE relowner = role AND relpersistence <> 't') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied to create a stream table as role %s', role::regrole),
            DETAIL = 'It has the CREATE privilege on no schema.';
    ELSIF keeper IS NULL THEN
        PERFORM freshet.make_schema(
            home, CASE WHEN pg_has_role(role, 'USAGE') THEN role ELSE quote_ident(current_user)::regrole END);
        keeper := (SELECT nspowner FROM pg_namespace WHERE nspname = home);
    END IF;
    IF keeper <> role AND pg_get_userbyid(keeper) <> current_user THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('schema "%s" belongs to role %s', home, keeper::regrole),
            DETAIL = format('It is needed as the private schema of role %s.', role::regrole),
            HINT = 'Rename or drop it.';
    END IF;
    IF NOT has_schema_privilege(role, home, 'CREATE') THEN
        EXECUTE format('GRANT USAGE, CREATE ON SCHEMA %I TO %s', home, role::regrole);
    END IF;
    RETURN home;
END $$;

-- Keeps a home from being removed until the transaction ends. Returns false if it is not there.
CREATE FUNCTION freshet.lock_home(home name) RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('LOCK %I.creating IN ACCESS SHARE MODE', home);
    RETURN true;
EXCEPTION WHEN undefined_table OR invalid_schema_name THEN
    RETURN false;
END $$;

-- The caller's home, made on first use, and locked.
CREATE FUNCTION freshet.home() RETURNS name LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    me oid := quote_ident(current_user)::regrole;
    home name;
BEGIN
    -- Another session may be making it, or removing it.
    FOR attempt IN 1 .. 3 LOOP
        BEGIN
            home := freshet.make_home(me);
            EXIT WHEN freshet.lock_home(home);
            EXECUTE format(
                'CREATE VIEW %1$I.creating AS SELECT;'
                'CREATE TABLE %1$I.errors (stem name, number bigint, message text NOT NULL,'
                '    PRIMARY KEY (stem, number))', home);
            PERFORM freshet.create_gate(format('%I.gate', home), me), freshet.seal(home), freshet.make_counts(home);
            EXIT;
        EXCEPTION WHEN unique_violation OR duplicate_table OR invalid_schema_name THEN
            CONTINUE;
        END;
    END LOOP;
    RETURN home;
END $$;

-- The home of a role that the caller may become.
CREATE FUNCTION freshet.home_of(role name) RETURNS name LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before text := current_setting('role');
    home name;
BEGIN
    PERFORM set_config('role', role, true);
    home := freshet.home();
    PERFORM set_config('role', before, true);
    RETURN home;
END $$;

-- Locks a role's home, or makes it again if it went with the role's last table.
CREATE FUNCTION freshet.keep_home(role oid, home name) RETURNS name LANGUAGE sql
RETURN CASE WHEN freshet.lock_home(home) THEN home ELSE freshet.home_of(pg_get_userbyid(role)) END;

-- What CREATE STREAM TABLE must know before it starts.
CREATE FUNCTION freshet.place(INOUT schema name, name name, OUT is_temporary boolean, OUT is_taken boolean,
                              OUT owner oid, OUT lacks_query boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    is_temporary := schema ~ E'^pg_temp(_\\d+)?$';
    is_taken := to_regclass(quote_ident(schema) || '.' || quote_ident(name)) IS NOT NULL;
    owner := quote_ident(current_user)::regrole;
    lacks_query := EXISTS (SELECT FROM freshet.definitions d
                           WHERE stream_table = to_regclass(quote_ident(schema) || '.' || quote_ident(name))
                             AND pg_has_role(d.owner, 'USAGE') AND freshet.relation_in(home, stem || '$query') IS NULL);
END $$;
