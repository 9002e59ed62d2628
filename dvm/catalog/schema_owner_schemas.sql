-- An owner schema: the private schema that holds a role's logs, state and functions.

-- The longest start of `wanted` that leaves room for suffixes, without our separators.
CREATE FUNCTION freshet.short_name(wanted text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN (SELECT translate(left(wanted, max(n)), '$#', '__') FROM generate_series(1, 36) n
        WHERE octet_length(left(wanted, n)) <= 36);

-- A name prefix, made from a table's name, that no function "<prefix><suffix>" of the owner schema has yet.
-- The functions in `planned` count as made. So do those of other transactions, which this one may not see: each
-- reserves its prefix until it ends, and to_regproc() is not bound to a snapshot.
CREATE FUNCTION freshet.free_prefix(owner_schema name, schema name, name name, suffix text, planned text[] = '{}')
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    may_look boolean := has_schema_privilege(to_regnamespace(quote_ident(owner_schema)), 'USAGE');
    prefix text;
    qualified text;
BEGIN
    FOR n IN 1 .. 100000 LOOP
        prefix := concat(freshet.short_name(concat(nullif(schema, 'public') || '_', name)), '_' || nullif(n, 1));
        qualified := format('%I.%I', owner_schema, prefix || suffix);
        CONTINUE WHEN prefix || suffix = ANY (planned)
                      OR freshet.function_in(owner_schema, prefix || suffix) IS NOT NULL;
        CONTINUE WHEN NOT pg_try_advisory_xact_lock(hashtextextended(qualified, 0));
        IF to_regproc(CASE WHEN may_look THEN qualified END) IS NULL THEN
            RETURN prefix;
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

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

-- The role whose owner schema this is, or NULL if it is not one.
CREATE FUNCTION freshet.owner_of(owner_schema name) RETURNS oid LANGUAGE sql STABLE
RETURN (SELECT relowner FROM pg_class
        WHERE oid = freshet.relation_in(owner_schema, 'creating') AND relkind = 'v'
          AND owner_schema LIKE E'freshet\\_%');

-- An owner need not have the right to create schemas, so the catalog's owner makes this one. It is
-- the role's own where that can be, or only a superuser could restore the role's objects into it.
CREATE FUNCTION freshet.make_owner_schema(role oid) RETURNS name LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    role_name text := (SELECT rolname FROM pg_roles WHERE oid = role);
    owner_schema name := 'freshet_' || freshet.short_name(role_name)
                         || CASE WHEN freshet.short_name(role_name) = role_name THEN ''
                                 ELSE '_' || left(md5(role_name), 8) END;
    schema_owner oid;
BEGIN
    -- After a restore with --no-owner, or a renaming of roles, the name may be another's.
    IF freshet.owner_of(owner_schema) <> role THEN
        owner_schema := left(owner_schema, 44) || '_' || left(md5(role_name || '/'), 8);
    END IF;
    schema_owner := (SELECT nspowner FROM pg_namespace WHERE nspname = owner_schema);
    -- An owner schema is a place to create things in, so it is for those who have one already, or own a table.
    IF schema_owner IS NULL AND NOT has_database_privilege(role, current_database(), 'CREATE')
       AND NOT EXISTS (SELECT FROM pg_namespace WHERE nspname !~ '^pg_' AND has_schema_privilege(role, oid, 'CREATE'))
       AND NOT EXISTS (SELECT FROM pg_class WHERE relowner = role AND relpersistence <> 't') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied to create a stream table as role %s', role::regrole),
            DETAIL = 'It has the CREATE privilege on no schema.';
    ELSIF schema_owner IS NULL THEN
        PERFORM freshet.make_schema(
            owner_schema, CASE WHEN pg_has_role(role, 'USAGE') THEN role ELSE quote_ident(current_user)::regrole END);
        schema_owner := (SELECT nspowner FROM pg_namespace WHERE nspname = owner_schema);
    END IF;
    IF schema_owner <> role AND pg_get_userbyid(schema_owner) <> current_user THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('schema "%s" belongs to role %s', owner_schema, schema_owner::regrole),
            DETAIL = format('It is needed as the private schema of role %s.', role::regrole),
            HINT = 'Rename or drop it.';
    END IF;
    IF NOT has_schema_privilege(role, owner_schema, 'CREATE')
       OR (SELECT NOT freshet.is_granted(role, nspowner, nspacl) FROM pg_namespace WHERE nspname = owner_schema) THEN
        EXECUTE format('GRANT USAGE, CREATE ON SCHEMA %I TO %s', owner_schema, role::regrole);
    END IF;
    RETURN owner_schema;
END $$;

-- Keeps an owner schema from being removed until the transaction ends. Returns false if it is not there.
CREATE FUNCTION freshet.lock_owner_schema(owner_schema name) RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('LOCK %I.creating IN ACCESS SHARE MODE', owner_schema);
    RETURN true;
EXCEPTION WHEN undefined_table OR invalid_schema_name THEN
    RETURN false;
END $$;

-- The caller's owner schema, made on first use, and locked.
CREATE FUNCTION freshet.owner_schema() RETURNS name LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    me oid := quote_ident(current_user)::regrole;
    owner_schema name;
BEGIN
    -- Another session may be making it, or removing it.
    FOR attempt IN 1 .. 3 LOOP
        BEGIN
            owner_schema := freshet.make_owner_schema(me);
            EXIT WHEN freshet.lock_owner_schema(owner_schema);
            EXECUTE format(
                'CREATE VIEW %1$I.creating AS SELECT;'
                'CREATE TABLE %1$I.errors (stem name, number bigint, message text NOT NULL,'
                '    PRIMARY KEY (stem, number))', owner_schema);
            PERFORM freshet.create_runner(format('%I.gate', owner_schema), me), freshet.seal(owner_schema),
                    freshet.make_counts(owner_schema);
            EXIT;
        EXCEPTION WHEN unique_violation OR duplicate_table OR invalid_schema_name THEN
            CONTINUE;
        END;
    END LOOP;
    RETURN owner_schema;
END $$;

-- The owner schema of a role that the caller may become.
CREATE FUNCTION freshet.owner_schema_of(role name) RETURNS name LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before text := current_setting('role');
    owner_schema name;
BEGIN
    PERFORM set_config('role', role, true);
    owner_schema := freshet.owner_schema();
    PERFORM set_config('role', before, true);
    RETURN owner_schema;
END $$;

-- Locks a role's owner schema, or makes it again if it went with the role's last table.
CREATE FUNCTION freshet.keep_owner_schema(role oid, owner_schema name) RETURNS name LANGUAGE sql
RETURN CASE WHEN freshet.lock_owner_schema(owner_schema) THEN owner_schema
            ELSE freshet.owner_schema_of(pg_get_userbyid(role)) END;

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
                             AND pg_has_role(d.owner, 'USAGE')
                             AND freshet.relation_in(owner_schema, prefix || '$query') IS NULL);
END $$;
