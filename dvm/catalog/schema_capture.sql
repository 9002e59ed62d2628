-- What the rest of the catalog asks of capture, whichever way a source is captured. The three ways are
-- 'trigger' (schema_logs.sql), 'proxy' (schema_keys.sql) and 'comparison' (schema_comparison.sql).
-- Every log has a relation <name>#log, and a function <name>#read that gives its rows past a frontier.

-- How a program captures one of its sources, or 'none'.
CREATE FUNCTION freshet.capture_method(p freshet.programs, source oid) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN NOT p.tracked THEN 'none'
            WHEN source <> ALL (p.compared) THEN 'trigger'
            ELSE coalesce((SELECT min(capture) FROM freshet.logs l
                           WHERE (l.owner, l.owner_schema, l.source) = (p.owner, p.owner_schema, capture_method.source)
                             AND l.name = ANY (p.logs)), 'comparison') END;

-- Whether empty logs prove that nothing has been written. Otherwise any commit may have changed a source.
CREATE FUNCTION freshet.logs_every_write(p freshet.programs) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN p.compared = '{}';

-- The sources whose every write is logged, and the others, which are read through a copy.
CREATE FUNCTION freshet.logged_sources(p freshet.programs) RETURNS oid[] LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT unnest(p.sources) EXCEPT SELECT unnest(p.compared));
CREATE FUNCTION freshet.copied_sources(p freshet.programs) RETURNS oid[] LANGUAGE sql IMMUTABLE RETURN p.compared;

-- Whether a table relies on the proxy to tell it of writes.
CREATE FUNCTION freshet.relies_on_proxy(d freshet.definitions, p freshet.programs) RETURNS boolean
LANGUAGE sql IMMUTABLE RETURN d.capture = 'proxy' AND NOT freshet.logs_every_write(p);

-- Those of a program's logs that hold the changed rows themselves.
CREATE FUNCTION freshet.trigger_logs(p freshet.programs) RETURNS SETOF freshet.logs LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM freshet.logs l
    WHERE (l.owner, l.owner_schema) = (p.owner, p.owner_schema) AND l.name = ANY (p.logs) AND capture = 'trigger';
END;

-- Whether a log has stopped taking changes: see freshet.retire_log(). A key log never does.
CREATE FUNCTION freshet.is_retired(l freshet.logs) RETURNS boolean LANGUAGE sql STABLE
RETURN l.capture = 'trigger' AND freshet.function_in(l.owner_schema, l.name || '#columns') IS NULL;

-- Whether any of a program's logs has rows past a frontier.
CREATE FUNCTION freshet.pending(p freshet.programs, since pg_snapshot, own xid8, own_step bigint)
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_rows boolean := false;
BEGIN
    IF p.logs <> '{}' THEN
        EXECUTE format('SELECT %I.%I($1, $2, $3)', p.owner_schema, p.prefix || '$pending')
        INTO found_rows USING since, own, own_step;
    END IF;
    RETURN found_rows;
END $$;

-- A stream table that starts to read a log is unseen until it commits, so meanwhile it holds
-- its owner schema's view `creating` in ROW EXCLUSIVE mode. Whoever would take anything from a log checks for that.
CREATE FUNCTION freshet.is_creating(owner_schema name) RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('LOCK %I.creating IN SHARE MODE NOWAIT', owner_schema);
    RAISE SQLSTATE 'FR001'; -- lets go of the lock
EXCEPTION
WHEN SQLSTATE 'FR001' THEN
    RETURN false;
WHEN lock_not_available THEN
    RETURN true;
END $$;

CREATE FUNCTION freshet.readers(in_schema name, log name) RETURNS freshet.progress[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    me oid := quote_ident(current_user)::regrole;
BEGIN
    RETURN ARRAY(SELECT (SELECT g FROM freshet.progress g
                         WHERE (g.owner, g.owner_schema, g.prefix) = (p.owner, p.owner_schema, p.prefix))
                 FROM freshet.programs p
                 WHERE (p.owner, p.owner_schema) = (me, in_schema) AND log = ANY (p.logs));
END $$;

-- Deletes the rows `l` of a log that pass a test and that all the readers have consumed. A reader
-- with no frontier may be recomputing from an older snapshot right now.
CREATE FUNCTION freshet.delete_consumed(log text, test text, readers freshet.progress[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    earliest xid8;
    latest xid8;
BEGIN
    IF EXISTS (SELECT FROM unnest(readers) r WHERE r.snapshot IS NULL) THEN
        RETURN;
    END IF;
    -- Most rows are older than every frontier, and need not be compared with each.
    SELECT min(least(pg_snapshot_xmin(snapshot), own_xid)::text::numeric),
           coalesce(min(greatest(pg_snapshot_xmax(snapshot), own_xid)::text::numeric), 9223372036854775807)
    INTO earliest, latest FROM unnest(readers);
    EXECUTE format($trim$
        DELETE FROM %s l
        WHERE %s AND l.xid IS DISTINCT FROM $4 AND l.xid <= $3
          AND (l.xid < $2 OR NOT EXISTS (
              SELECT FROM unnest($1) r
              WHERE CASE WHEN l.xid = r.own_xid THEN l.step IS NULL OR l.step > r.own_step
                         ELSE NOT pg_visible_in_snapshot(l.xid, r.snapshot) END))
        $trim$, log, test) USING readers, earliest, latest, pg_current_xact_id_if_assigned();
END $$;

-- Deletes the rows that every reader has consumed, from the logs of some stream tables.
-- It must see readers that commit meanwhile, so it does nothing above READ COMMITTED.
CREATE FUNCTION freshet.trim(in_schema name, of_prefixes name[]) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    me oid := quote_ident(current_user)::regrole;
    log name;
    readers freshet.progress[];
BEGIN
    IF current_setting('transaction_isolation') NOT LIKE 'read %' THEN
        RETURN;
    END IF;
    FOR log IN SELECT DISTINCT unnest(logs) FROM freshet.programs
               WHERE (owner, owner_schema) = (me, in_schema) AND prefix = ANY (of_prefixes)
    LOOP
        CONTINUE WHEN freshet.relation_in(in_schema, log || '#log') IS NULL
                      OR NOT pg_try_advisory_xact_lock(hashtext(in_schema), hashtext(log));
        -- Whoever starts after the check has a later snapshot than the frontiers read before it.
        readers := freshet.readers(in_schema, log);
        EXIT WHEN freshet.is_creating(in_schema);
        readers := readers || freshet.readers(in_schema, log);
        CASE (SELECT capture FROM freshet.logs WHERE (owner, owner_schema, name) = (me, in_schema, log))
        WHEN 'trigger' THEN PERFORM freshet.trim_rows(in_schema, log, readers);
        WHEN 'proxy' THEN PERFORM freshet.trim_keys(in_schema, log);
        ELSE NULL;
        END CASE;
    END LOOP;
END $$;
