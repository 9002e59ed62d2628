-- A custom setting may hold a secret, and every role can read the catalog. So a table's values of such
-- settings are kept in a large object of its owner's. Unlike a table, that is in no publication. In the
-- list of the table's settings, freshet.private=<token> stands for them.

CREATE VIEW freshet.private_settings AS
    SELECT oid AS object, lomowner AS owner, 'freshet.private=' || right(description, 36) AS reference
    FROM pg_largeobject_metadata JOIN pg_description ON (classoid, objoid) = ('pg_largeobject'::regclass, oid)
    WHERE description LIKE 'Settings of a stream table: %';

CREATE FUNCTION freshet.conceal_settings(settings text[]) RETURNS text[] LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    custom text[] := ARRAY(SELECT s FROM unnest(settings) s
                           WHERE s ~ '^(?!freshet[.])[^=]*[.][^=]*=.'
                             AND split_part(s, '.', 1) NOT IN (SELECT extname FROM pg_extension));
    token uuid := gen_random_uuid();
BEGIN
    IF custom = '{}' THEN
        RETURN settings;
    END IF;
    EXECUTE format('COMMENT ON LARGE OBJECT %s IS %L', lo_from_bytea(0, convert_to(custom::text, 'UTF8')),
                   'Settings of a stream table: ' || token);
    RETURN ARRAY(SELECT s FROM unnest(settings) s WHERE s <> ALL (custom)) || ('freshet.private=' || token);
END $$;

-- A reference to values that are gone stays in the list.
CREATE FUNCTION freshet.reveal_settings(settings text[], of_owner oid) RETURNS text[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    last text := settings[cardinality(settings)];
BEGIN
    IF last LIKE 'freshet.private=%' THEN
        settings := coalesce((SELECT trim_array(settings, 1) || convert_from(lo_get(object), 'UTF8')::text[]
                              FROM freshet.private_settings WHERE (owner, reference) = (of_owner, last) LIMIT 1),
                             settings);
    END IF;
    RETURN settings;
END $$;

-- Removes the large object of one of the caller's tables, if it has one.
CREATE FUNCTION freshet.drop_private_settings(owner_schema name, prefix name) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM lo_unlink(object)
    FROM pg_proc p, substring(prosrc FROM 'freshet[.]private=[-0-9a-f]{36}') wanted,
         LATERAL (SELECT object FROM freshet.private_settings WHERE (owner, reference) = (proowner, wanted)) s
    WHERE p.oid = freshet.function_in(owner_schema, prefix || '$refresh') AND wanted IS NOT NULL;
END $$;
