-- What is remembered of past refreshes.

-- Every role may read the catalog's tables, as pg_dump needs. So the number of rows that each refresh
-- applied is kept in its owner's queue schema.
CREATE FUNCTION freshet.make_counts(owner_schema name) RETURNS void LANGUAGE sql SECURITY DEFINER
RETURN freshet.make_queue(owner_schema, 'counts', 'prefix name, started_at timestamptz, changes bigint',
                          'prefix, started_at', 'SELECT, INSERT (prefix, started_at, changes)');

-- Those that the caller may read.
CREATE FUNCTION freshet.change_counts()
RETURNS TABLE (owner_schema name, prefix name, started_at timestamptz, changes bigint)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    FOR owner_schema IN SELECT h FROM freshet.schemas_with_queue('counts') h
                        WHERE has_table_privilege(freshet.relation_in(freshet.queue_schema(h), 'counts'), 'SELECT')
                          AND has_schema_privilege(freshet.queue_schema(h), 'USAGE')
    LOOP
        RETURN QUERY EXECUTE format('SELECT $1, * FROM %I.counts', freshet.queue_schema(owner_schema))
        USING owner_schema;
    END LOOP;
END $$;

CREATE FUNCTION freshet.delete_counts() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    in_schema name;
BEGIN
    FOR in_schema IN SELECT owner_schema FROM (SELECT DISTINCT owner_schema FROM deleted) d
                     WHERE freshet.has_queue(owner_schema, 'counts')
    LOOP
        EXECUTE format('DELETE FROM %I.counts c USING deleted d'
                       ' WHERE (d.owner_schema, d.prefix, d.started_at) = ($1, c.prefix, c.started_at)',
                       freshet.queue_schema(in_schema))
        USING in_schema;
    END LOOP;
    RETURN NULL;
END $$;
CREATE TRIGGER delete_counts AFTER DELETE ON freshet.history REFERENCING OLD TABLE deleted
EXECUTE FUNCTION freshet.delete_counts();

-- `changes` is NULL unless the table's queue schema is known to have its counts.
CREATE FUNCTION freshet.record_refresh(g freshet.progress, number bigint, started timestamptz,
                                       action text, changes bigint, scheduled boolean, code text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ignored text;
BEGIN
    INSERT INTO freshet.own_history
        (owner, owner_schema, prefix, number, started_at, duration, action, scheduled, error_code)
    VALUES (g.owner, g.owner_schema, g.prefix, number, started, clock_timestamp() - started, action, scheduled, code)
    ON CONFLICT DO NOTHING;
    IF number % 10000 = 0 THEN
        PERFORM freshet.cap_history();
    END IF;
    IF changes IS NOT NULL THEN
        -- The table is named through the path, so that the INSERT is planned only once.
        ignored := set_config('search_path',
                              format('pg_catalog, %I, pg_temp', freshet.queue_schema(g.owner_schema)), true);
        INSERT INTO counts VALUES (g.prefix, started, changes);
    END IF;
END $$;

CREATE FUNCTION freshet.prune_history(days integer, most integer) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    DELETE FROM freshet.history WHERE ctid = ANY (ARRAY(
        SELECT old.ctid FROM freshet.progress g, LATERAL (
            SELECT ctid FROM freshet.history h
            WHERE (h.owner, h.owner_schema, h.prefix) = (g.owner, g.owner_schema, g.prefix)
              AND h.number <= g.number - most
            FOR UPDATE SKIP LOCKED) old)
        || ARRAY(SELECT ctid FROM freshet.history WHERE started_at < now() - make_interval(days => days)
                 FOR UPDATE SKIP LOCKED));
END $$;

-- With no scheduler to prune it, the history is still bounded, by the largest limits that can be set.
CREATE FUNCTION freshet.cap_history() RETURNS void LANGUAGE sql SECURITY DEFINER
BEGIN ATOMIC
    SELECT freshet.prune_history(3660, 100000);
END;

-- An error's text can quote rows, so it stays in the owner schema.
CREATE FUNCTION freshet.record_failure(d freshet.definitions, code text, message text, took interval)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    g freshet.progress;
BEGIN
    PERFORM freshet.start_progress(d) WHERE ((freshet.state(d)).g).owner IS NULL;
    UPDATE freshet.own_progress SET error_code = code, number = number + 1
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix) RETURNING * INTO g;
    PERFORM freshet.record_refresh(g, g.number, clock_timestamp() - took, 'failed', NULL, true, code);
    EXECUTE format('DELETE FROM %1$I.errors WHERE stem = $1 AND number NOT BETWEEN $2 - 100 AND $2 - 1;'
                   'INSERT INTO %1$I.errors VALUES ($1, $2, $3)', d.owner_schema)
    USING d.prefix, g.number, message;
END $$;

-- Reading an owner's table can run that owner's code, so only the owner itself does.
CREATE FUNCTION freshet.error_text(d freshet.definitions, code text, number bigint) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message text;
BEGIN
    IF pg_get_userbyid(d.owner) <> current_user THEN
        RETURN format('SQLSTATE %s; the message is shown to role %s', code, d.owner::regrole);
    END IF;
    EXECUTE format('SELECT message FROM %I.errors WHERE stem = $1 AND number <= $2'
                   ' ORDER BY number DESC LIMIT 1', d.owner_schema)
    INTO message USING d.prefix, number;
    RETURN coalesce(message, 'SQLSTATE ' || code);
END $$;

-- A recomputation says how far it has come: to others by its name, and to its caller if it is slow.
CREATE FUNCTION freshet.report(relation regclass, step integer, steps integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('application_name', format('freshet %s: step %s of %s', relation::oid, step, steps), true);
    IF step > 1 AND clock_timestamp() > statement_timestamp() + interval '2 seconds' THEN
        RAISE NOTICE 'computing stream table %: step % of %', relation, step, steps;
    END IF;
END $$;
