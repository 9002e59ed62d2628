-- Beside a home is a schema for what passes between its owner and other roles. The catalog's owner
-- keeps that, so that using a table there runs nobody else's code, and nobody else can lock one.

CREATE FUNCTION freshet.mail(home name) RETURNS name LANGUAGE sql IMMUTABLE RETURN home || '#mail';

-- Whether such a table is there, and is the catalog owner's.
CREATE FUNCTION freshet.keeps_box(home name, box name) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                   WHERE (nspname, relname) = (freshet.mail(home), box) AND relowner = nspowner
                     AND relowner = (SELECT nspowner FROM pg_namespace WHERE nspname = 'freshet')
                     AND pg_relation_filenode(c.oid) IS NOT NULL);
END $$;

-- The homes that have such a table.
CREATE FUNCTION freshet.homes_with(box name) RETURNS SETOF name LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT home FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, CAST(left(nspname, -5) AS name) home
    WHERE relname = box AND nspname = freshet.mail(home) AND freshet.keeps_box(home, box);
END;

-- Makes one if it is missing, on which the home's owner has some privileges.
CREATE FUNCTION freshet.make_box(home name, box name, columns text, indexed text, privileges text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mail name := freshet.mail(home);
    reader regrole := freshet.home_owner(home);
BEGIN
    IF reader IS NULL THEN
        RAISE invalid_schema_name USING MESSAGE = format('schema "%s" is not an owner''s private schema', home);
    END IF;
    PERFORM pg_advisory_xact_lock(hashtextextended(mail, 0)) WHERE NOT freshet.keeps_box(home, box);
    IF to_regnamespace(quote_ident(mail)) IS NULL THEN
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
        PERFORM freshet.seal_table(freshet.relation_in(mail, box)), freshet.unpublish_new(mail);
    END IF;
    IF NOT has_table_privilege(reader, freshet.relation_in(mail, box), 'SELECT') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %1$I TO %3$s; GRANT %4$s ON %1$I.%2$I TO %3$s',
                       mail, box, reader, privileges);
    END IF;
END $$;

-- Drops the caller's schemas that were there for a home which is gone. Anyone may ask for that.
CREATE FUNCTION freshet.drop_unused_schemas(home name) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    schema regnamespace;
BEGIN
    FOR schema IN
        SELECT oid FROM pg_namespace n
        WHERE nspname IN (home, freshet.mail(home)) AND home LIKE E'freshet\\_%'
          AND pg_get_userbyid(nspowner) = current_user AND NOT EXISTS (
              SELECT FROM pg_depend
              WHERE (refclassid, refobjid) = (n.tableoid, to_regnamespace(quote_ident(home))) AND deptype = 'n')
    LOOP
        EXECUTE format('DROP SCHEMA %s CASCADE', schema);
    END LOOP;
END $$;
