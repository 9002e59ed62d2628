-- Locks, and how to take those of the application's tables without holding up its writers.

-- How long to go on trying for a lock: the session's lock_timeout, or a minute.
CREATE FUNCTION freshet.lock_wait_limit() RETURNS interval LANGUAGE sql STABLE
RETURN coalesce(nullif(current_setting('lock_timeout')::interval, '0'), '1 minute');

-- Keeps others from refreshing, replacing or dropping a stream table. Returns false if it has been dropped, or its
-- owner schema renamed.
CREATE FUNCTION freshet.lock_stream_table(owner_schema name, prefix name) RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('LOCK %I.%I IN EXCLUSIVE MODE', owner_schema, prefix || '$lock');
    RETURN true;
EXCEPTION WHEN undefined_table OR invalid_schema_name THEN
    RETURN false;
END $$;

-- The other transactions' locks on these tables.
CREATE FUNCTION freshet.lock_holders(tables oid[]) RETURNS TABLE (holder text, pid integer, mode text) LANGUAGE sql
BEGIN ATOMIC
    SELECT virtualtransaction, l.pid, l.mode FROM pg_locks l
    WHERE relation = ANY (tables) AND granted AND l.pid IS DISTINCT FROM pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
END;

-- Autovacuum gives way only to a longer wait than writers can bear. They do not queue behind this one.
CREATE FUNCTION freshet.stop_vacuum(sources oid[]) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET lock_timeout = '3s' AS $$
DECLARE
    source regclass;
BEGIN
    FOR source IN SELECT s FROM unnest(sources) s WHERE has_table_privilege(s, 'UPDATE, DELETE') LOOP
        IF EXISTS (SELECT FROM freshet.lock_holders(freshet.descendants(ARRAY[source::oid])) h
                   WHERE mode = 'ShareUpdateExclusiveLock' AND h.pid IS NOT NULL
                     AND (SELECT usesysid FROM pg_stat_get_activity(h.pid)) IS NULL) THEN
            EXECUTE format('LOCK %s IN SHARE UPDATE EXCLUSIVE MODE', source);
        END IF;
    END LOOP;
EXCEPTION WHEN lock_not_available THEN
    RETURN;
END $$;

-- Watches the transactions that are now writing to these tables, without locking anything. Returns how long they
-- took to end, or NULL if that is longer than `timeout`. The server does not see this wait, and so no deadlock in it.
CREATE FUNCTION freshet.await_writers(tables oid[], timeout interval) RETURNS interval LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    started timestamptz := clock_timestamp();
    writers text[];
    stuck integer;
BEGIN
    LOOP
        writers := ARRAY(SELECT holder FROM freshet.lock_holders(tables)
                         WHERE mode = 'RowExclusiveLock' AND (writers IS NULL OR holder = ANY (writers)));
        IF writers = '{}' THEN
            RETURN clock_timestamp() - started;
        ELSIF clock_timestamp() > started + timeout THEN
            RETURN NULL;
        ELSIF clock_timestamp() > started + current_setting('deadlock_timeout')::interval THEN
            SELECT h.pid INTO stuck FROM freshet.lock_holders(tables) h, pg_locks w
            WHERE holder = ANY (writers) AND w.pid = h.pid AND pg_backend_pid() = ANY (pg_blocking_pids(h.pid))
              AND w.waitstart < clock_timestamp() - current_setting('deadlock_timeout')::interval;
            IF FOUND THEN
                RAISE deadlock_detected USING MESSAGE = 'deadlock detected',
                    DETAIL = format('Process %s has written to a source, and waits for this transaction.', stuck),
                    HINT = 'Run the statement first in its transaction, or outside one.';
            END IF;
        END IF;
        PERFORM pg_sleep(0.01);
    END LOOP;
END $$;

-- Runs scripts that lock the application's tables, all or none, and says whether it could within `timeout`.
-- Writers queue behind a waiting lock, so each try is brief. It is longer only where writers have been seen to need
-- that, and never so long that the server would look for a deadlock. The order rotates, since a wrong one would
-- always find a writer holding the next table and waiting for the last.
CREATE FUNCTION freshet.when_unlocked(sources oid[], scripts text[], timeout interval, writers_take interval = '0')
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '40ms' AS $$
DECLARE
    deadline timestamptz := clock_timestamp() + timeout;
    tries integer := 0;
BEGIN
    LOOP
        PERFORM set_config('lock_timeout', CASE WHEN writers_take < '900 ms'
                                                THEN least(900, 40 + ceil(1500 * extract(epoch FROM writers_take)))
                                                ELSE 40 END::text, true);
        BEGIN
            FOR i IN 0 .. cardinality(scripts) - 1 LOOP
                EXECUTE scripts[(i + tries) % cardinality(scripts) + 1];
            END LOOP;
            RETURN true;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            tries := tries + 1;
        END;
        IF clock_timestamp() >= deadline THEN
            RETURN false;
        END IF;
        PERFORM pg_sleep(least(0.05 * tries, 0.5));
        writers_take := freshet.await_writers(freshet.inheritance_closure(sources), deadline - clock_timestamp());
        IF writers_take IS NULL THEN
            RETURN false;
        END IF;
    END LOOP;
END $$;

-- Whether someone, as pg_dump does, holds a table of an owner schema that no refresh reads. A dump locks no view,
-- and fails if one is dropped.
CREATE FUNCTION freshet.is_being_dumped(owner_schema name) RETURNS boolean LANGUAGE sql
RETURN EXISTS (SELECT FROM freshet.lock_holders(ARRAY[freshet.relation_in(owner_schema, 'errors')])
               WHERE mode = 'AccessShareLock');

-- Whether someone, as pg_dump does, holds a log along with tables of its owner schema that no refresh reads.
CREATE FUNCTION freshet.is_being_dumped(owner_schema name, log name) RETURNS boolean LANGUAGE sql
RETURN EXISTS (SELECT holder FROM freshet.lock_holders(ARRAY[freshet.relation_in(owner_schema, log || '#log')])
               INTERSECT SELECT holder FROM freshet.lock_holders(ARRAY[freshet.relation_in(owner_schema, 'errors')]));
