-- Capture with no trigger. The proxy makes a writer's statement call freshet.touch() for each row.
--
-- Keys go to the inbox in each watching owner's home. That table is the catalog owner's: were it
-- the watcher's, the right to read a source would be enough to lock its writers or run code as them.

CREATE FUNCTION freshet.make_inbox(own_home name) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    role oid := (SELECT relowner FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                 WHERE (nspname, relname) = (own_home, 'gate') AND own_home LIKE 'freshet\_%'
                   AND pg_get_userbyid(nspowner) = current_user);
BEGIN
    IF role IS NULL THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('schema "%s" does not belong to the catalog''s owner', own_home);
    END IF;
    IF freshet.relation_in(own_home, 'inbox') IS NULL THEN
        EXECUTE format('CREATE TABLE %1$I.inbox (xid xid8 DEFAULT pg_current_xact_id(),'
                       '    lsn pg_lsn DEFAULT pg_current_wal_insert_lsn(), log name, key text)'
                       '    WITH (vacuum_truncate = off);'
                       'ALTER TABLE %1$I.inbox REPLICA IDENTITY FULL;'
                       'CREATE INDEX ON %1$I.inbox (log, xid)', own_home);
        PERFORM freshet.seal_table(freshet.relation_in(own_home, 'inbox'));
    END IF;
    IF NOT has_table_privilege(role, freshet.relation_in(own_home, 'inbox'), 'SELECT') THEN
        EXECUTE format('GRANT SELECT ON %I.inbox TO %s', own_home, role::regrole);
    END IF;
    UPDATE freshet.logs l SET inbox = freshet.relation_in(l.home, 'inbox')
    WHERE (l.owner, l.home) = (role, own_home) AND keyed AND freshet.is_own_table(l.home, 'inbox')
      AND inbox IS DISTINCT FROM freshet.relation_in(l.home, 'inbox');
END $$;

-- Always returns NULL. Anyone may call it, since a key that was not touched yields no change.
-- The inbox is named through the path, so that the INSERT is planned only once.
CREATE FUNCTION freshet.touch(relation oid, key record) RETURNS boolean LANGUAGE plpgsql
SECURITY DEFINER COST 10000 SET search_path = pg_catalog, pg_temp SET DateStyle = ISO
SET IntervalStyle = postgres SET extra_float_digits = 3 AS $$
DECLARE
    spelled text := format('%s', key);
    watcher record;
    path text;
BEGIN
    FOR watcher IN
        SELECT format('pg_catalog, %I, pg_temp', home) AS path, name FROM freshet.logs l
        WHERE keyed AND source = coalesce(pg_partition_root(relation), relation)
          AND has_table_privilege(owner, source, 'SELECT')
          AND inbox = to_regclass(quote_ident(home) || '.inbox')
    LOOP
        path := pg_catalog.set_config('search_path', watcher.path, true);
        INSERT INTO inbox (log, key) VALUES (watcher.name, spelled);
    END LOOP;
    RETURN NULL;
END $$;

-- Deletes the keys that every reader has consumed. One that has yet to commit may miss some, and
-- so a new stream table's first scheduled refresh compares everything.
CREATE FUNCTION freshet.trim_keys(in_home name, log name) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    readers freshet.progress[] := ARRAY(
        SELECT g FROM freshet.programs p JOIN freshet.progress g USING (owner, home, stem, witness)
        WHERE home = in_home AND log = ANY (p.logs) AND witness = freshet.witness());
BEGIN
    IF freshet.is_own_table(in_home, 'inbox') THEN
        PERFORM freshet.delete_consumed(format('%I.inbox', in_home), format('l.log = %L', log), readers);
    END IF;
END $$;
