-- SUBSCRIBE. While a stream table has subscribers, triggers copy its changes as text to its owner's
-- change queue. That table is the catalog owner's, whose functions hand the rows to whoever may
-- read the stream table. None of them runs an owner's code.

CREATE FUNCTION freshet.readable(role oid, relation regclass) RETURNS freshet.definitions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d freshet.definitions := freshet.find(relation);
BEGIN
    IF has_table_privilege(role, relation, 'SELECT') IS NOT TRUE THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for stream table %s', relation);
    ELSIF EXISTS (SELECT FROM pg_class c, pg_roles r
                  WHERE c.oid = relation AND r.oid = role AND relrowsecurity
                    AND NOT rolsuper AND NOT rolbypassrls
                    AND (relforcerowsecurity OR NOT pg_has_role(r.oid, relowner, 'USAGE'))) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('cannot subscribe to stream table %s', relation),
            DETAIL = 'Its changes would bypass its row-level security.';
    END IF;
    RETURN d;
END $$;

-- A refresh's transaction is older than its snapshot, so a lease that was valid then is seen as such.
CREATE FUNCTION freshet.is_subscribed(relation oid) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM freshet.subscribers WHERE stream_table = relation AND expires_at > now());

CREATE FUNCTION freshet.publish() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET DateStyle = ISO SET IntervalStyle = postgres SET TimeZone = UTC
SET extra_float_digits = 3 SET lc_monetary = 'C' SET bytea_output = hex AS $$
DECLARE
    target record;
    fields text;
BEGIN
    SELECT owner_schema, number + 1 AS number INTO target
    FROM freshet.definitions JOIN freshet.progress USING (owner, owner_schema, prefix)
    WHERE stream_table = TG_RELID AND freshet.is_subscribed(TG_RELID) AND freshet.has_queue(owner_schema, 'outbox');
    IF FOUND THEN
        fields := (SELECT format('ARRAY[%s]::text[]', string_agg(
                              format('CASE num_nulls(r.%1$I) WHEN 0 THEN format(''%%s'', r.%1$I) END', attname),
                              ', ' ORDER BY attnum))
                   FROM pg_attribute WHERE attrelid = TG_RELID AND attnum > 0 AND NOT attisdropped);
        EXECUTE format('INSERT INTO %I.outbox %s', freshet.queue_schema(target.owner_schema), concat_ws(' UNION ALL ',
            CASE WHEN TG_OP <> 'INSERT' THEN format('SELECT $1, $2, -1, %s FROM old_rows r', fields) END,
            CASE WHEN TG_OP <> 'DELETE' THEN format('SELECT $1, $2, 1, %s FROM new_rows r', fields) END))
        USING TG_RELID, target.number;
    END IF;
    RETURN NULL;
END $$;

-- Returns a ticket, after freshet.record_caller(). The lock waits out a refresh that would not see the lease,
-- and the update fails any that has yet to start from an older snapshot.
CREATE FUNCTION freshet.subscribe(relation regclass) RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    role oid := freshet.recorded_caller();
    d freshet.definitions := freshet.readable(role, relation);
    ticket uuid := gen_random_uuid();
    refresh_number bigint;
    t record;
BEGIN
    IF NOT pg_has_role(d.owner, 'USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('role %I cannot publish the changes of stream table %s', current_user, relation),
            HINT = format('Run GRANT %s TO %I.', d.owner::regrole, current_user);
    END IF;
    EXECUTE format('LOCK %s IN EXCLUSIVE MODE', freshet.object_name(d, 'lock'));
    PERFORM freshet.make_queue(d.owner_schema, 'outbox', 'stream_table oid, number bigint, w smallint, fields text[]',
                               'stream_table, number', 'SELECT');
    PERFORM freshet.ignore_copied_rows(freshet.relation_in(freshet.queue_schema(d.owner_schema), 'outbox'),
                                       'pg_trigger_depth() = 0');
    FOR t IN SELECT * FROM (VALUES ('insert', 'NEW TABLE new_rows'), ('delete', 'OLD TABLE old_rows'),
                                   ('update', 'OLD TABLE old_rows NEW TABLE new_rows')) v (event, tables)
             WHERE NOT EXISTS (SELECT FROM pg_trigger
                               WHERE (tgrelid, tgname, tgenabled) = (relation, 'freshet_feed_' || event, 'A'))
    LOOP
        EXECUTE format('CREATE OR REPLACE TRIGGER %1$I AFTER %2$s ON %3$s REFERENCING %4$s'
                       ' EXECUTE FUNCTION freshet.publish(); ALTER TABLE %3$s ENABLE ALWAYS TRIGGER %1$I',
                       'freshet_feed_' || t.event, t.event, relation, t.tables);
    END LOOP;
    PERFORM freshet.start_progress(d) WHERE ((freshet.state(d)).g).owner IS NULL;
    UPDATE freshet.progress SET number = number
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix)
    RETURNING number INTO refresh_number;
    INSERT INTO freshet.subscribers (ticket, stream_table, role, schema_hash, taken, taking)
    VALUES (sha256(uuid_send(ticket)), relation, role, freshet.feed_hash(relation), refresh_number, refresh_number);
    RETURN ticket;
END $$;

-- This changes if any change could have gone unpublished, or can no longer be read.
CREATE FUNCTION freshet.feed_hash(relation oid) RETURNS text LANGUAGE sql STABLE
RETURN md5(concat(ARRAY(SELECT (attnum, atttypid) FROM pg_attribute
                        WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
                  (SELECT (owner_schema, freshet.has_queue(owner_schema, 'outbox'))
                   FROM freshet.definitions WHERE stream_table = relation),
                  pg_describe_object('pg_class'::regclass, relation, 0),
                  ARRAY(SELECT (xmin, tgenabled) FROM pg_trigger
                        WHERE tgrelid = relation AND tgname LIKE E'freshet\\_feed\\_%' ORDER BY tgname)));

-- Fails unless the subscription is whole.
CREATE FUNCTION freshet.subscription(own uuid, OUT s freshet.subscribers, OUT owner_schema name, OUT latest bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d freshet.definitions;
BEGIN
    SELECT * INTO s FROM freshet.subscribers
    WHERE ticket = sha256(uuid_send(own)) AND expires_at > clock_timestamp() + interval '1 minute';
    IF NOT FOUND THEN
        RAISE program_limit_exceeded USING MESSAGE = 'the subscriber has fallen too far behind',
            HINT = 'Subscribe again, with a snapshot.';
    ELSIF s.schema_hash <> freshet.feed_hash(s.stream_table) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'the stream table was dropped or altered',
            HINT = 'Subscribe again, with a snapshot.';
    END IF;
    d := freshet.readable(s.role, s.stream_table);
    owner_schema := d.owner_schema;
    latest := ((freshet.state(d)).g).number;
END $$;

-- Says that all up to a refresh is taken, and renews the ticket. Returns the latest refresh.
CREATE FUNCTION freshet.advance_subscription(own uuid, position_now bigint) RETURNS bigint LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state record := freshet.subscription(own);
    latest bigint := state.latest;
BEGIN
    UPDATE freshet.subscribers SET taken = position_now, taking = latest, seen_at = DEFAULT, expires_at = DEFAULT
    WHERE ticket = (state.s).ticket AND (taking <> latest OR seen_at < clock_timestamp() - interval '1 minute'
                                         OR taken <> position_now);
    RETURN latest;
END $$;

-- The changes that advance_subscription() last announced. They are grouped by hashing, as arrays are slow to sort.
CREATE FUNCTION freshet.changes(own uuid) RETURNS TABLE (refresh bigint, weight bigint, fields text[])
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_sort = off
SET enable_incremental_sort = off SET jit = off AS $$
DECLARE
    state record := freshet.subscription(own);
BEGIN
    IF freshet.has_queue(state.owner_schema, 'outbox') THEN
        RETURN QUERY EXECUTE format(
            'SELECT number, sum(w), fields FROM %I.outbox'
            ' WHERE stream_table = $1 AND number > $2 AND number <= $3'
            ' GROUP BY 1, 3 HAVING sum(w) <> 0 ORDER BY 1, 2', freshet.queue_schema(state.owner_schema))
        USING (state.s).stream_table, (state.s).taken, (state.s).taking;
    END IF;
END $$;

-- Reads a value's text under the settings that wrote it.
CREATE FUNCTION freshet.read_value(template anyelement, spelled text, OUT value anyelement)
LANGUAGE plpgsql STABLE SET lc_monetary = 'C' SET array_nulls = on SET xmloption = content AS $$
BEGIN
    value := spelled;
END $$;

-- Spells a value as freshet.publish() does.
CREATE FUNCTION freshet.spell(value anyelement) RETURNS text LANGUAGE sql STABLE STRICT
SET DateStyle = ISO SET IntervalStyle = postgres SET TimeZone = UTC
SET extra_float_digits = 3 SET lc_monetary = 'C' SET bytea_output = hex AS $$SELECT pg_catalog.format('%s', value)$$;

-- A subscriber's select lists, over the table `t` and over the changes `c`. A value is read back so that
-- the subscriber's own settings spell it, but only as a built-in type: reading any other could run its
-- owner's code, as a domain's CHECK does. Those keep the publisher's spelling in both lists.
CREATE FUNCTION freshet.feed_columns(relation oid, OUT of_rows text, OUT of_changes text) LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT coalesce(string_agg(format(CASE WHEN is_built_in THEN ', t.%I' ELSE ', freshet.spell(t.%I)' END, attname),
                               '' ORDER BY n), ''),
           coalesce(string_agg(format(CASE WHEN is_built_in AND NOT has_one_spelling
                                           THEN ', freshet.read_value(NULL::pg_catalog.%2$I, c.fields[%1$s])'
                                           ELSE ', c.fields[%s]' END, n, typname), '' ORDER BY n), '')
    FROM (SELECT attname, row_number() OVER (ORDER BY attnum) AS n, typname, t.oid < 10000 AS is_built_in,
                 typcategory IN ('B', 'S') OR typname IN ('int2', 'int4', 'int8', 'numeric') AS has_one_spelling
          FROM pg_attribute, freshet.base_type(atttypid, atttypmod) b JOIN pg_type t ON t.oid = b.base
          WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped) c;
END;

-- Ends the subscriptions that have stalled before too many changes, and deletes what nobody needs.
-- One that has taken all it was offered may only be idle, and then is seen about once a minute.
CREATE FUNCTION freshet.trim_feeds(most bigint) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    queue_schema name;
BEGIN
    DELETE FROM freshet.subscribers WHERE expires_at < now();
    FOR queue_schema IN SELECT freshet.queue_schema(name) FROM freshet.schemas_with_queue('outbox') name LOOP
        EXECUTE format($trim$
            DELETE FROM freshet.subscribers s
            WHERE seen_at < now() - CASE WHEN taking > taken THEN interval '5 seconds' ELSE interval '2 minutes' END
              AND EXISTS (
                SELECT FROM %1$I.outbox o WHERE o.stream_table = s.stream_table AND number > taking OFFSET $1);
            DELETE FROM %1$I.outbox o WHERE NOT EXISTS (
                SELECT FROM freshet.subscribers s WHERE s.stream_table = o.stream_table AND taken < number)
            $trim$, queue_schema) USING most;
    END LOOP;
END $$;

CREATE FUNCTION freshet.unsubscribe(own uuid) RETURNS void LANGUAGE sql SECURITY DEFINER
BEGIN ATOMIC
    DELETE FROM freshet.subscribers WHERE ticket = sha256(uuid_send(own));
    SELECT freshet.trim_feeds(2000000000) WHERE NOT EXISTS (SELECT FROM freshet.subscribers);
END;
