-- Beside an owner schema is a queue schema, for what passes between its owner and other roles. The catalog's owner
-- keeps that, so that using a table there runs nobody else's code, and nobody else can lock one.

CREATE FUNCTION freshet.queue_schema(owner_schema name) RETURNS name LANGUAGE sql IMMUTABLE
RETURN owner_schema || '#mail';

-- Whether a queue, which is a table of that schema, is there, and is the catalog owner's.
CREATE FUNCTION freshet.has_queue(owner_schema name, queue name) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                   WHERE (nspname, relname) = (freshet.queue_schema(owner_schema), queue) AND relowner = nspowner
                     AND relowner = (SELECT nspowner FROM pg_namespace WHERE nspname = 'freshet')
                     AND pg_relation_filenode(c.oid) IS NOT NULL);
END $$;

-- The owner schemas that have this queue.
CREATE FUNCTION freshet.schemas_with_queue(queue name) RETURNS SETOF name LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT owner_schema FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
         CAST(left(nspname, -5) AS name) owner_schema
    WHERE relname = queue AND nspname = freshet.queue_schema(owner_schema) AND freshet.has_queue(owner_schema, queue);
END;

-- Whether a role has privileges on an object in its own name. Those that it inherits go when the other role does.
CREATE FUNCTION freshet.is_granted(role oid, owner oid, acl aclitem[]) RETURNS boolean LANGUAGE sql STABLE
RETURN role = owner OR EXISTS (SELECT FROM aclexplode(acl) WHERE grantee = role);

-- Makes a queue if it is missing, on which the role of the owner schema has some privileges.
CREATE FUNCTION freshet.make_queue(owner_schema name, queue name, columns text, indexed text, privileges text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    queue_schema name := freshet.queue_schema(owner_schema);
    reader regrole := freshet.owner_of(owner_schema);
BEGIN
    IF reader IS NULL THEN
        RAISE invalid_schema_name USING MESSAGE = format('schema "%s" is not an owner''s private schema', owner_schema);
    END IF;
    PERFORM pg_advisory_xact_lock(hashtextextended(queue_schema, 0)) WHERE NOT freshet.has_queue(owner_schema, queue);
    IF to_regnamespace(quote_ident(queue_schema)) IS NULL THEN
        PERFORM freshet.make_schema(queue_schema, quote_ident(current_user)::regrole);
    END IF;
    IF NOT EXISTS (SELECT FROM pg_namespace
                   WHERE nspname = queue_schema AND pg_get_userbyid(nspowner) = current_user) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('schema "%s" does not belong to role %I', queue_schema, current_user), HINT = 'Drop it.';
    END IF;
    IF freshet.relation_in(queue_schema, queue) IS NULL THEN
        EXECUTE format('CREATE TABLE %1$I.%2$I (%3$s) WITH (vacuum_truncate = off);'
                       'ALTER TABLE %1$I.%2$I REPLICA IDENTITY FULL; CREATE INDEX ON %1$I.%2$I (%4$s)',
                       queue_schema, queue, columns, indexed);
        PERFORM freshet.seal_table(freshet.relation_in(queue_schema, queue)), freshet.unpublish_new(queue_schema);
    END IF;
    IF (SELECT NOT freshet.is_granted(reader, relowner, relacl) FROM pg_class
        WHERE oid = freshet.relation_in(queue_schema, queue)) THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %1$I TO %3$s; GRANT %4$s ON %1$I.%2$I TO %3$s',
                       queue_schema, queue, reader, privileges);
    END IF;
END $$;

-- Drops the caller's schemas that were there for an owner schema which is gone. Anyone may ask for that.
CREATE FUNCTION freshet.drop_unused_schemas(owner_schema name) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    schema regnamespace;
BEGIN
    FOR schema IN
        SELECT oid FROM pg_namespace n
        WHERE nspname IN (owner_schema, freshet.queue_schema(owner_schema)) AND owner_schema LIKE E'freshet\\_%'
          AND pg_get_userbyid(nspowner) = current_user AND NOT EXISTS (
              SELECT FROM pg_depend
              WHERE (refclassid, refobjid) = (n.tableoid, to_regnamespace(quote_ident(owner_schema))) AND deptype = 'n')
    LOOP
        EXECUTE format('DROP SCHEMA %s CASCADE', schema);
    END LOOP;
END $$;
