-- Capture by the proxy, which makes a writer's statement call freshet.touch() for each row.
--
-- Keys go to the key queue of each owner that watches the source. Were that the owner's own table, the
-- right to read a source would be enough to lock its writers out, or to run code as them.

CREATE FUNCTION freshet.make_key_queue(in_schema name) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM freshet.make_queue(in_schema, 'inbox',
                               'xid xid8 DEFAULT pg_current_xact_id(), step bigint, log name, key text', 'log, xid',
                               'SELECT, UPDATE (step)');
    UPDATE freshet.logs SET key_queue = freshet.relation_in(freshet.queue_schema(owner_schema), 'inbox')
    WHERE owner_schema = in_schema AND capture = 'proxy'
      AND key_queue IS DISTINCT FROM freshet.relation_in(freshet.queue_schema(owner_schema), 'inbox')
      AND owner = freshet.owner_of(in_schema);
END $$;

-- Tells a statement apart from all others of its transaction. `place` is where it starts in the client's message.
CREATE FUNCTION freshet.statement_id(place integer) RETURNS text LANGUAGE sql STABLE
RETURN encode(timestamptz_send(statement_timestamp()), 'hex') || place::text;

-- False once the statement has logged a NULL for the rest of its keys. It runs under the writer's search_path, since
-- setting one would cost more than the rest. In SQL it would be inlined, which slows the planning of every write.
CREATE FUNCTION freshet.logs_keys(place integer) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pg_catalog.texteq(pg_catalog.current_setting('freshet.bulk_statement', true), freshet.statement_id(place))
           IS NOT TRUE;
END $$;

-- Always returns NULL. Anyone may call it, since a key that was not touched yields no change.
-- The key queue is named through the path, so that the INSERT is planned only once.
--
-- A key costs as much as comparing some fifty rows. So a transaction that has logged that share of a source logs a
-- NULL, which asks for a comparison. The size comes from the statistics, since measuring it would lock every partition.
-- A writer that changes the settings does no more than one that avoids the proxy.
CREATE FUNCTION freshet.touch(relation oid, key record, place integer = 0) RETURNS boolean LANGUAGE plpgsql
SECURITY DEFINER COST 10000 SET search_path = pg_catalog, pg_temp SET DateStyle = ISO
SET IntervalStyle = postgres SET extra_float_digits = 3 AS $$
DECLARE
    spelled text := format('%s', key);
    root oid := coalesce(pg_partition_root(relation), relation);
    counter text := 'freshet.keys_of_' || root;
    logged bigint := set_config(
        counter, (coalesce(nullif(current_setting(counter, true), ''), '0')::bigint + 1)::text, true);
    watcher record;
    ignored text;
BEGIN
    IF logged % 1000 = 0 THEN
        IF logged > (freshet.analyzed_rows(ARRAY[root]))[1] / 50 THEN
            spelled := NULL;
            ignored := set_config('freshet.bulk_statement', freshet.statement_id(place), true);
        END IF;
    END IF;
    FOR watcher IN
        SELECT format('pg_catalog, %I, pg_temp', freshet.queue_schema(owner_schema)) AS path, name FROM freshet.logs l
        WHERE capture = 'proxy' AND source = root
          AND has_table_privilege(owner, source, 'SELECT')
          AND key_queue = to_regclass(quote_ident(freshet.queue_schema(owner_schema)) || '.inbox')
    LOOP
        ignored := pg_catalog.set_config('search_path', watcher.path, true);
        INSERT INTO inbox (log, key) VALUES (watcher.name, spelled);
    END LOOP;
    RETURN NULL;
END $$;

-- Deletes the keys that every reader has consumed. One that has yet to commit may miss some, and
-- so a new stream table's first scheduled refresh compares everything.
CREATE FUNCTION freshet.trim_keys(in_schema name, log name) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    readers freshet.progress[] := ARRAY(
        SELECT g FROM freshet.programs p JOIN freshet.progress g USING (owner, owner_schema, prefix, cluster_id)
        WHERE owner_schema = in_schema AND log = ANY (p.logs) AND cluster_id = freshet.cluster_id());
BEGIN
    IF freshet.has_queue(in_schema, 'inbox') THEN
        PERFORM freshet.delete_consumed(format('%I.inbox', freshet.queue_schema(in_schema)),
                                        format('l.log = %L', log), readers);
    END IF;
END $$;
