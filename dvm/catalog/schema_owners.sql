-- Giving a stream table to another role, and letting go of a role.

-- Records a table's program and frontier under its new name prefix, so that compiling can keep the stages.
CREATE FUNCTION freshet.carry_over(d freshet.definitions, p freshet.programs, g freshet.progress, s freshet.inspections)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT d.prefix, d.prefix INTO p.prefix, s.prefix;
    PERFORM freshet.insert_program(p), freshet.save_inspection(s), freshet.start_progress(d);
    UPDATE freshet.own_progress
    SET (snapshot, own_xid, own_step, storage_hash, stamps, newer_code, state_lost, refreshed_at, data_as_of,
         compared_at, full_seconds, full_rows, query_share, delta_seconds, delta_rows, untried_share, fan_out_rate)
      = (g.snapshot, g.own_xid, g.own_step, g.storage_hash, g.stamps, g.newer_code, g.state_lost, g.refreshed_at,
         g.data_as_of, g.compared_at, g.full_seconds, g.full_rows, g.query_share, g.delta_seconds, g.delta_rows,
         g.untried_share, g.fan_out_rate)
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix);
END $$;

-- Gives a table and its query to a role, which may be its present owner. Its other objects are made
-- anew: under its present name, and with none of an old owner's code. With the same owner, the stages stay.
CREATE FUNCTION freshet.hand_over(d freshet.definitions, new_owner oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner_schema name;
    settings text[] := freshet.settings_of(d);
    options text[] := (SELECT (string_to_array(encode(tgargs, 'escape'), E'\\000'))[1:tgnargs] FROM pg_trigger
                       WHERE (tgrelid, tgname) = (d.stream_table, 'freshet_guard'));
    prefix name;
    old record := freshet.state(d);
    g freshet.progress := old.g;
    guard text := freshet.guard_version(d.stream_table);
    inspection freshet.inspections := (
        SELECT s FROM freshet.inspections s
        WHERE (s.owner, s.owner_schema, s.prefix) = (new_owner, d.owner_schema, d.prefix));
    keeps_stages boolean := (old.p).owner = inspection.owner AND g.snapshot IS NOT NULL;
BEGIN
    PERFORM freshet.give_table(d.stream_table, new_owner);
    owner_schema := CASE new_owner WHEN d.owner THEN d.owner_schema
                                   ELSE freshet.owner_schema_of(pg_get_userbyid(new_owner)) END;
    prefix := (SELECT freshet.free_prefix(owner_schema, nspname, relname, '$guard')
               FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = d.stream_table);
    PERFORM freshet.move_view(freshet.object_name(d, 'query')::regclass, new_owner, owner_schema, prefix || '$query');
    PERFORM freshet.rename_relations(owner_schema, d.prefix || '$v', prefix || '$v') WHERE keeps_stages;
    PERFORM freshet.as_owner(d.owner, format('%I.gate', d.owner_schema),
                             format('SELECT freshet.drop_objects(%L, %L, true)', d.owner_schema, d.prefix), false);
    PERFORM freshet.as_owner(new_owner, format('%I.gate', owner_schema),
                             format('SELECT freshet.define_objects(%L, %L, %L, %L, %L)',
                                    d.stream_table, owner_schema, prefix, options, settings), false);
    g.storage_hash := replace(g.storage_hash, guard, freshet.guard_version(d.stream_table));
    PERFORM freshet.carry_over(freshet.find(d.stream_table), old.p, g, inspection) WHERE keeps_stages;
END $$;

-- Changing an owner locks readers out, so it is left undone if there is nothing to change.
CREATE FUNCTION freshet.give_table(relation regclass, new_owner oid) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT relowner FROM pg_class WHERE oid = relation) <> new_owner THEN
        EXECUTE format('ALTER TABLE %s OWNER TO %s', relation, new_owner::regrole);
    END IF;
END $$;

-- Completes a plain ALTER TABLE ... OWNER TO, if there was one and the caller can.
CREATE FUNCTION freshet.follow_owner(d freshet.definitions) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    SELECT freshet.hand_over(d, relowner) FROM pg_class
    WHERE oid = d.stream_table AND freshet.can_hand_over(d, quote_ident(current_user)::regrole);
END;

-- Gives a table's objects its present name.
CREATE FUNCTION freshet.rename_objects(d freshet.definitions) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    SELECT freshet.require_whole(d);
    SELECT freshet.hand_over(d, relowner) FROM pg_class WHERE oid = d.stream_table;
END;

-- Whether an owner schema holds nothing but what every one has.
CREATE FUNCTION freshet.is_vacant(owner_schema name) RETURNS boolean LANGUAGE sql STABLE
RETURN freshet.owner_of(owner_schema) IS NOT NULL AND NOT EXISTS (
    SELECT FROM pg_depend
    WHERE (refclassid, refobjid, deptype) = ('pg_namespace'::regclass, to_regnamespace(quote_ident(owner_schema)), 'n')
      AND (classid, objid) NOT IN (SELECT tableoid, oid FROM pg_class WHERE relname IN ('creating', 'gate', 'errors')));

-- Removes a vacant owner schema, so that its owner can be dropped. The caller has that role's rights, and is
-- outside its runner. Above READ COMMITTED a new table could be out of sight, so then it does nothing.
CREATE FUNCTION freshet.remove_owner_schema(owner_schema name) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET client_min_messages = warning SET lock_timeout = '500ms' AS $$
BEGIN
    IF current_setting('transaction_isolation') NOT LIKE 'read %' OR NOT freshet.is_vacant(owner_schema) THEN
        RETURN;
    END IF;
    EXECUTE format('LOCK %I.creating', owner_schema);
    IF freshet.is_vacant(owner_schema) THEN
        -- What goes with the view is the function by which a scheduler probes the owner schema's logs.
        EXECUTE format('DROP VIEW %1$I.creating CASCADE; DROP MATERIALIZED VIEW IF EXISTS %1$I.gate;'
                       'DROP TABLE IF EXISTS %1$I.errors', owner_schema);
        PERFORM freshet.drop_unused_schemas(owner_schema);
        IF (SELECT pg_has_role(nspowner, 'USAGE') FROM pg_namespace WHERE nspname = owner_schema) THEN
            EXECUTE format('DROP SCHEMA %I', owner_schema);
        END IF;
    END IF;
EXCEPTION WHEN lock_not_available OR deadlock_detected OR undefined_table OR invalid_schema_name
            OR dependent_objects_still_exist THEN
    RETURN;
END $$;

-- Comes before DROP OWNED, with `owned`, and before DROP ROLE. The first would be refused for the
-- role's triggers on other roles' tables, and the second for what its dropped tables have left.
CREATE FUNCTION freshet.release_role(role name, owned boolean) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    leaver oid := (SELECT oid FROM pg_roles WHERE rolname = role AND pg_has_role(oid, 'USAGE'));
    in_schema name;
    statement text;
    d freshet.definitions;
BEGIN
    FOR d IN SELECT x.* FROM freshet.definitions x JOIN pg_class c ON c.oid = stream_table
             WHERE x.owner = leaver AND relowner <> leaver ORDER BY c.oid
    LOOP
        EXECUTE format('LOCK %s', freshet.object_name(d, 'lock'));
        PERFORM freshet.follow_owner(freshet.definition(d.stream_table));
    END LOOP;
    FOR in_schema IN SELECT nspname FROM pg_namespace
                     WHERE nspname LIKE E'freshet\\_%' AND freshet.owner_of(nspname) = leaver
                       AND (owned OR nspname NOT IN (SELECT owner_schema FROM freshet.definitions))
    LOOP
        FOR statement IN
            SELECT freshet.drop_statement(tableoid, oid) FROM pg_proc
            WHERE pronamespace = quote_ident(in_schema)::regnamespace AND proowner = leaver AND proname ~ '[$#]'
            UNION ALL
            SELECT freshet.drop_statement(tableoid, oid) FROM pg_class
            WHERE relnamespace = quote_ident(in_schema)::regnamespace AND relowner = leaver AND relname ~ '[$#]'
              AND relkind IN ('r', 'v', 'm')
        LOOP
            EXECUTE statement;
        END LOOP;
        PERFORM lo_unlink(object) FROM freshet.private_settings WHERE owner = leaver;
        PERFORM freshet.remove_owner_schema(in_schema), freshet.forget();
    END LOOP;
END $$;
