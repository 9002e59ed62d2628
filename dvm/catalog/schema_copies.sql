-- Keeping out what dumps and logical replication copy from elsewhere. Logs and frontiers hold
-- transaction ids, which mean nothing in another cluster, even one that began as a clone of this one.

CREATE FUNCTION freshet.ignore_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';

CREATE FUNCTION freshet.ignores_copied_rows(relation regclass) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_trigger WHERE (tgrelid, tgname, tgenabled) = (relation, 'freshet_ignore', 'A'));

-- Makes a hidden table drop the rows that arrive while a condition holds, which is so only for rows
-- that are not Freshet's own. A restore that disables the trigger shows in the fingerprints.
CREATE FUNCTION freshet.ignore_copied_rows(relation regclass, condition text) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT freshet.ignores_copied_rows(relation) THEN
        EXECUTE format('CREATE OR REPLACE TRIGGER freshet_ignore BEFORE INSERT ON %1$s FOR EACH ROW WHEN (%2$s)'
                       ' EXECUTE FUNCTION freshet.ignore_row(); ALTER TABLE %1$s ENABLE ALWAYS TRIGGER freshet_ignore',
                       relation, condition);
    END IF;
END $$;

-- A state table is written only inside freshet.maintain().
CREATE FUNCTION freshet.protect_state(relation regclass) RETURNS void LANGUAGE sql
RETURN freshet.ignore_copied_rows(relation, 'current_setting(''freshet.writing'', true) IS DISTINCT FROM ''on''');

-- Before a recomputation, deletes the rows of a program's logs that got past that trigger and would
-- be taken for changes. A row that can be seen, of a transaction that has not ended, is such a row.
CREATE FUNCTION freshet.delete_copied_rows(p freshet.programs) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    log name;
BEGIN
    FOR log IN SELECT name || part FROM freshet.trigger_logs(p), unnest('{#log,#chunks}'::text[]) part
    LOOP
        EXECUTE format('DELETE FROM %I.%I WHERE xid >= pg_snapshot_xmin(pg_current_snapshot()) AND xid <> $1'
                       ' AND NOT pg_visible_in_snapshot(xid, pg_current_snapshot())', p.owner_schema, log)
        USING pg_current_xact_id();
    END LOOP;
END $$;

-- A frontier that a subscription brings is another cluster's, as is the state that came with it.
CREATE FUNCTION freshet.drop_frontier() RETURNS trigger LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.snapshot := NULL;
    RETURN NEW;
END $$;
CREATE TRIGGER drop_frontier BEFORE INSERT OR UPDATE ON freshet.progress FOR EACH ROW
WHEN (current_setting('freshet.writing', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION freshet.drop_frontier();
ALTER TABLE freshet.progress ENABLE REPLICA TRIGGER drop_frontier;
