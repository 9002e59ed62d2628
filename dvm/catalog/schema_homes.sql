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

-- Takes back whatever default privileges granted on a table or view.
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
END $$;

-- The same for all of the caller's in a schema.
CREATE FUNCTION freshet.seal(schema name) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM freshet.seal_table(oid) FROM pg_class
    WHERE relnamespace = quote_ident(schema)::regnamespace AND relacl IS NOT NULL
      AND pg_get_userbyid(relowner) = current_user;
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

-- Beside a home is a schema for what passes between its owner and other roles. The catalog's owner
-- keeps that, so that using a table there runs nobody else's code, and nobody else can lock one.
CREATE FUNCTION freshet.mail(home name) RETURNS name LANGUAGE sql IMMUTABLE RETURN home || '#mail';

-- Whether the caller keeps such a table.
CREATE FUNCTION freshet.keeps_box(home name, box name) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                   WHERE (nspname, relname) = (freshet.mail(home), box) AND relowner = nspowner
                     AND pg_get_userbyid(relowner) = current_user AND pg_relation_filenode(c.oid) IS NOT NULL);
END $$;

-- Makes one if it is missing, which the home's owner may read.
CREATE FUNCTION freshet.make_box(home name, box name, columns text, indexed text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mail name := freshet.mail(home);
    reader regrole := (SELECT relowner FROM pg_class WHERE oid = freshet.relation_in(home, 'gate'));
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended(mail, 0)) WHERE NOT freshet.keeps_box(home, box);
    IF to_regnamespace(quote_ident(mail)) IS NULL AND home LIKE 'freshet\_%' THEN
        PERFORM freshet.make_schema(mail, quote_ident(current_user)::regrole);
    END IF;
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = mail AND pg_get_userbyid(nspowner) = current_user) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('schema "%s" does not belong to role %I', mail, current_user), HINT = 'Drop it.';
    END IF;
    IF freshet.relation_in(mail, box) IS NULL THEN
        EXECUTE format('CREATE TABLE %1$I.%2$I (%3$s) WITH (vacuum_truncate = off);'
                       'ALTER TABLE %1$I.%2$I REPLICA IDENTITY FULL; CREATE INDEX ON %1$I.%2$I (%4$s)',
                       mail, box, columns, indexed);
        PERFORM freshet.seal_table(freshet.relation_in(mail, box));
    END IF;
    IF NOT has_table_privilege(reader, freshet.relation_in(mail, box), 'SELECT') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %1$I TO %3$s; GRANT SELECT ON %1$I.%2$I TO %3$s', mail, box, reader);
    END IF;
END $$;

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
    IF EXISTS (SELECT FROM pg_class WHERE oid = freshet.relation_in(home, 'gate') AND relowner <> role) THEN
        home := left(home, 44) || '_' || left(md5(role_name || '/'), 8);
    END IF;
    keeper := (SELECT nspowner FROM pg_namespace WHERE nspname = home);
    IF keeper IS NULL THEN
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

-- The caller's home, made on first use.
CREATE FUNCTION freshet.home() RETURNS name LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home name := freshet.make_home(quote_ident(current_user)::regrole);
BEGIN
    IF to_regclass(format('%I.gate', home)) IS NULL THEN
        PERFORM freshet.create_gate(format('%I.gate', home));
        EXECUTE format(
            'CREATE VIEW %1$I.creating AS SELECT;'
            'CREATE TABLE %1$I.errors (stem name, number bigint, message text NOT NULL,'
            '    PRIMARY KEY (stem, number))', home);
        PERFORM freshet.seal(home);
    END IF;
    RETURN home;
EXCEPTION WHEN unique_violation OR duplicate_table THEN
    RETURN home;
END $$;

-- The home of a role that the caller may become.
CREATE FUNCTION freshet.home_of(role name, OUT owner oid, OUT home name, OUT is_caller boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before text := current_setting('role');
BEGIN
    owner := quote_ident(role)::regrole;
    is_caller := role = current_user;
    PERFORM set_config('role', role, true);
    home := freshet.home();
    PERFORM set_config('role', before, true);
END $$;

-- What CREATE STREAM TABLE must know before it starts.
CREATE FUNCTION freshet.place(INOUT schema name, name name, OUT is_temporary boolean, OUT is_taken boolean,
                              OUT owner oid)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    is_temporary := schema ~ '^pg_temp(_\d+)?$';
    is_taken := to_regclass(quote_ident(schema) || '.' || quote_ident(name)) IS NOT NULL;
    owner := quote_ident(current_user)::regrole;
END $$;
