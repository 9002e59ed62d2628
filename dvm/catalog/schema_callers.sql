-- What users and the scheduler call.

-- A definition as the program reads it: see Definition there.
CREATE TYPE freshet.summary AS (oid oid, name text, title name, owner oid, owner_schema name, prefix name,
                                schedule text, refresh_mode text, capture text, is_own boolean,
                                suspended boolean, has_parents boolean, is_member boolean, has_new_owner boolean);

CREATE FUNCTION freshet.summarize(d freshet.definitions) RETURNS freshet.summary LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (d.stream_table::oid, d.stream_table::text, (pg_identify_object_as_address(
                'pg_class'::regclass, d.stream_table, 0)).object_names[2]::name,
            d.owner, d.owner_schema, d.prefix, d.schedule, d.refresh_mode, d.capture,
            freshet.acts_only_as(d.owner), d.suspended,
            EXISTS (SELECT FROM freshet.programs WHERE stream_table = d.stream_table AND parents <> '{}'),
            pg_has_role(d.owner, 'USAGE'), freshet.can_hand_over(d, quote_ident(current_user)::regrole));
END $$;

-- Whether the calling statement has written rows that its triggers are yet to log. The server's
-- counts of the two then differ. They also do for a while after a failed write, which costs only time.
CREATE FUNCTION freshet.is_mid_write(d freshet.definitions) RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_current_xact_id_if_assigned() IS NULL OR pg_trigger_depth() > 0 THEN
        RETURN pg_trigger_depth() > 0;
    END IF;
    RETURN EXISTS (
        SELECT FROM freshet.state(d) s, freshet.trigger_logs(s.p) l
        WHERE pg_stat_get_xact_tuples_inserted(freshet.relation_in(l.owner_schema, l.name || '#log'))
              + freshet.chunk_rows()
                * pg_stat_get_xact_tuples_inserted(freshet.relation_in(l.owner_schema, l.name || '#chunks'))
              + 2 * coalesce(pg_stat_get_xact_numscans(freshet.relation_in(l.owner_schema, l.name || '#skips')), 0)
              <> (SELECT sum(pg_stat_get_xact_tuples_inserted(m) + pg_stat_get_xact_tuples_deleted(m)
                             + 2 * pg_stat_get_xact_tuples_updated(m))
                  FROM unnest(freshet.descendants(ARRAY[l.source])) m));
END $$;

CREATE FUNCTION freshet.refresh_as_member(d freshet.definitions, "full" boolean) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    locks text;
    call text;
BEGIN
    SELECT string_agg(freshet.object_name(u, 'lock'), ', ' ORDER BY (u).stream_table::oid),
           format('SELECT action, CASE WHEN wants_trim THEN freshet.trim(%L, %L) END'
                  ' FROM freshet.refresh_together(%L, %L)',
                  d.owner_schema, array_agg((u).prefix), array_agg((u).stream_table::oid ORDER BY n),
                  array_agg(array_remove(ARRAY[CASE WHEN "full" AND (u).prefix = d.prefix THEN 'full' END,
                                               CASE WHEN freshet.is_mid_write(u) THEN 'mid_write' END],
                                         NULL)::text ORDER BY n))
    INTO locks, call
    FROM (SELECT u, row_number() OVER () FROM freshet.upstream(d) u) x (u, n);
    EXECUTE format('LOCK %s IN EXCLUSIVE MODE', locks);
    RETURN freshet.as_owner(d.owner, freshet.object_name(d, 'gate'), call, true) -> -1 ->> 'action';
END $$;
-- A role that may empty a stream table may also refresh it, as may one with MAINTAIN where that exists.
CREATE FUNCTION freshet.may_refresh(role oid, relation regclass) RETURNS boolean LANGUAGE sql STABLE
RETURN has_table_privilege(role, relation, CASE WHEN current_setting('server_version_num')::integer >= 170000
                                                THEN 'MAINTAIN, TRUNCATE' ELSE 'TRUNCATE' END);

-- The error's text could quote rows that the caller may not read.
CREATE FUNCTION freshet.refresh_as_service(relation regclass, "full" boolean) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d freshet.definitions := freshet.find(relation);
BEGIN
    IF freshet.may_refresh(freshet.recorded_caller(), relation) IS NOT TRUE OR NOT pg_has_role(d.owner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of stream table %s', relation),
            HINT = 'Its owner can let another role refresh it by granting TRUNCATE, or MAINTAIN, on it.';
    END IF;
    BEGIN
        RETURN freshet.refresh_as_member(d, "full");
    EXCEPTION WHEN OTHERS THEN
        RAISE USING ERRCODE = SQLSTATE, MESSAGE = format('the refresh of stream table %s failed', relation),
            DETAIL = format('The cause is shown to role %s.', d.owner::regrole);
    END;
END $$;

CREATE FUNCTION freshet.refresh(stream_table regclass, "full" boolean DEFAULT false) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d freshet.definitions := freshet.find(stream_table);
    via_runner oid[];
    action text;
BEGIN
    IF freshet.acts_only_as(d.owner) THEN
        RETURN freshet.refresh_as_member(d, "full");
    END IF;
    via_runner := ARRAY(SELECT u.stream_table FROM freshet.upstream(d) u);
    PERFORM freshet.time_constraints(via_runner, 'IMMEDIATE');
    IF pg_has_role(d.owner, 'USAGE') THEN
        action := freshet.refresh_as_member(d, "full");
    ELSE
        PERFORM freshet.record_caller();
        action := freshet.refresh_as_service(stream_table, "full");
    END IF;
    PERFORM freshet.time_constraints(via_runner, 'DEFERRED');
    RETURN action;
END $$;
COMMENT ON FUNCTION freshet.refresh IS 'Refreshes a stream table, and returns what that took';

-- For the scheduler, as the owner, in a transaction that it rolls back: whether a refresh would
-- have anything to do.
CREATE FUNCTION freshet.is_due(relation oid, check_catalog boolean, check_clock boolean)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d freshet.definitions;
    state record;
    p freshet.programs;
    g freshet.progress;
    hashes record;
    ticks boolean;
BEGIN
    d := freshet.definition(relation);
    state := freshet.state(d);
    p := state.p;
    g := state.g;
    IF p.tracked IS NOT TRUE OR p.polled OR g.snapshot IS NULL OR g.error_code IS NOT NULL THEN
        RETURN true;
    END IF;
    IF p.parses_dates AND g.state_lost AND g.refreshed_at < now() - interval '50 seconds' THEN
        RETURN true;
    ELSIF check_catalog THEN
        hashes := freshet.fingerprint(d, p);
        IF p.schema_hash IS DISTINCT FROM hashes.schema_hash OR hashes.storage_hash <> g.storage_hash
           OR hashes.stamps <> g.stamps THEN
            RETURN true;
        END IF;
    END IF;
    IF check_clock AND p.uses_clock THEN
        IF p.effective_mode = 'differential' AND NOT g.state_lost THEN
            PERFORM freshet.require_safe_program(d), freshet.adopt_settings(d);
            PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
            EXECUTE format('SELECT %s()', freshet.object_name(d, 'ticks')) INTO ticks;
        ELSIF p.effective_mode = 'full' THEN
            ticks := g.refreshed_at < now() - interval '1 minute';
        END IF;
        IF ticks IS NOT FALSE THEN
            RETURN true;
        END IF;
    END IF;
    RETURN freshet.pending(p, g.snapshot, g.own_xid, g.own_step);
EXCEPTION WHEN OTHERS THEN
    RETURN true;
END $$;

-- For the scheduler, as the owner. A table that is not taking its changes gives up a backlog of over
-- `most` rows: its frontier moves on, so that the logs can be trimmed, and it will be recomputed.
CREATE FUNCTION freshet.drop_backlog(relation oid, most bigint) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d freshet.definitions := freshet.definition(relation);
    state record;
BEGIN
    EXECUTE format('LOCK %s IN EXCLUSIVE MODE NOWAIT', freshet.object_name(d, 'lock'));
    state := freshet.state(d);
    UPDATE freshet.own_progress
    SET snapshot = pg_current_snapshot(), own_xid = pg_current_xact_id(), storage_hash = 'backlog exceeded'
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix)
      AND (snapshot IS NULL OR storage_hash = 'backlog exceeded' OR EXISTS (
          SELECT FROM freshet.logs l
          WHERE (l.owner, l.owner_schema) = (d.owner, d.owner_schema) AND l.name = ANY ((state.p).logs)
            AND freshet.backlog(l, state.g, most + 1) > most));
EXCEPTION WHEN lock_not_available OR wrong_object_type THEN
    RETURN;
END $$;
