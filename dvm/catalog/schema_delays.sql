-- What schedulers report of the tables that are not keeping up.

-- The processes of the schedulers that are alive. Each writes the time into its name every second.
CREATE VIEW freshet.schedulers AS
    SELECT pid FROM pg_stat_get_activity(NULL)
    WHERE datid = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND CASE WHEN application_name ~ '^freshet scheduler [0-9]{1,12}$'
               THEN to_timestamp(substr(application_name, 19)::bigint) > statement_timestamp() - interval '8 seconds'
                    AND pg_has_role(usesysid, freshet.service(), 'USAGE') END;

-- A row counts only while its scheduler is alive, so none is left over from a crash or a restore.
CREATE TABLE freshet.reported_delays (
    scheduler integer,
    stream_table oid,
    kind text NOT NULL,
    blocker integer, -- a process, or 0 for a prepared transaction
    locked oid,      -- the relation on which it is in the way
    PRIMARY KEY (scheduler, stream_table)
);

CREATE VIEW freshet.delay_kinds (kind, problem, remedy) AS VALUES
    ('blocked', 'Its refresh is waiting for a lock.',
     'Let that transaction end, or end it. Look for it in pg_stat_activity.'),
    ('disconnected', 'Its refresh gets no connection to the server, or keeps losing it.',
     'See the log of Freshet, and the limits on the connections of the service role.'),
    ('interrupted', 'Its refresh keeps being interrupted by migrations, cancel requests or other refreshes.',
     'It catches up once they stop.'),
    ('failing', 'Its refresh fails, and its owner lacks the rights to record why.',
     'Run REFRESH STREAM TABLE as its owner to see the error.'),
    ('slow', 'Its refresh takes longer than its schedule allows.',
     'See EXPLAIN STREAM TABLE, or give it a longer schedule.'),
    ('queued', 'Its refresh is waiting for a worker.', 'Raise the setting workers, or make other refreshes cheaper.');

CREATE VIEW freshet.delays AS
    SELECT DISTINCT ON (stream_table) stream_table::regclass, kind,
           CASE WHEN blocker IS NULL THEN problem
                ELSE format('Its refresh is waiting for %s, which has locked %s.',
                            CASE blocker WHEN 0 THEN 'a prepared transaction' ELSE 'process ' || blocker END,
                            locked::regclass) END AS problem, remedy
    FROM freshet.reported_delays JOIN freshet.delay_kinds USING (kind)
    WHERE scheduler IN (TABLE freshet.schedulers)
    ORDER BY stream_table, kind = 'blocked', scheduler; -- one scheduler is blocked by another's slow refresh

-- For each of some stream tables, the lock that is most likely to be in the way of its refresh. The refresh has
-- given up by now, so the server cannot tell. The strongest lock is taken, and of equal ones the oldest transaction's.
CREATE FUNCTION freshet.blockers(tables oid[]) RETURNS TABLE (blocked oid, blocker integer, locked oid)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN QUERY
    WITH locks AS MATERIALIZED (
        SELECT relation, coalesce(l.pid, 0) AS pid, granted, a.xact_start,
               array_position(ARRAY['RowShareLock', 'RowExclusiveLock', 'ShareUpdateExclusiveLock', 'ShareLock',
                                    'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock'], mode) AS strength
        FROM pg_locks l LEFT JOIN pg_stat_activity a USING (pid)
        WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
          AND mode NOT IN ('AccessShareLock', 'SIReadLock')
          AND (application_name LIKE 'freshet%' AND xact_start > clock_timestamp() - interval '1 second') IS NOT TRUE)
    SELECT DISTINCT ON (t) t, pid, relation
    FROM unnest(tables) t JOIN freshet.definitions d ON d.stream_table = t, freshet.upstream(d) u, freshet.state(u) s,
         unnest(freshet.descendants((s.p).sources) || (s.p).views || (s.p).objects || u.stream_table::oid
                || freshet.relation_in(u.owner_schema, u.prefix || '$lock')) relation
    JOIN locks USING (relation)
    ORDER BY t, granted DESC, strength DESC, xact_start, pid, relation;
END $$;

-- Replaces the calling scheduler's report, and writes only what differs. Returns each table's problem, in order.
CREATE FUNCTION freshet.report_delays(tables oid[], kinds text[]) RETURNS SETOF text LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    IF pg_backend_pid() NOT IN (TABLE freshet.schedulers) THEN
        RAISE insufficient_privilege USING MESSAGE = 'only the scheduler reports delays';
    END IF;
    DELETE FROM freshet.reported_delays
    WHERE CASE scheduler WHEN pg_backend_pid() THEN stream_table <> ALL (tables)
                         ELSE scheduler NOT IN (SELECT pid FROM pg_stat_get_activity(NULL)) END;
    IF tables = '{}' THEN
        RETURN;
    END IF;
    INSERT INTO freshet.reported_delays
    SELECT * FROM (
        SELECT pg_backend_pid(), t, kind, blocker, locked FROM unnest(tables, kinds) r (t, kind)
        LEFT JOIN freshet.blockers(ARRAY(SELECT t FROM unnest(tables, kinds) r (t, kind) WHERE kind = 'blocked'))
            ON blocked = t
        EXCEPT TABLE freshet.reported_delays) changed
    ON CONFLICT (scheduler, stream_table)
    DO UPDATE SET kind = excluded.kind, blocker = excluded.blocker, locked = excluded.locked;
    RETURN QUERY SELECT coalesce(problem, '') FROM unnest(tables) WITH ORDINALITY r (t, place)
                 LEFT JOIN freshet.delays ON stream_table = t ORDER BY place;
END $$;
