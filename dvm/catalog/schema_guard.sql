-- The objects that define a stream table, beside the table and its query, and the guard among them,
-- which keeps out every write but a refresh's. They outlive any compilation.

-- A refresh cannot replace a row that a policy of the stream table hides from it.
CREATE FUNCTION freshet.require_visible_rows(d freshet.definitions) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    test text;
    passes boolean;
BEGIN
    FOR test IN
        SELECT format('SELECT (%s) AND %s', coalesce(string_agg(qual, ' OR ') FILTER (WHERE polpermissive), 'false'),
                      coalesce(string_agg(qual, ' AND ') FILTER (WHERE NOT polpermissive), 'true'))
        FROM unnest('{r,w,d}'::"char"[]) command LEFT JOIN (
            SELECT *, CASE WHEN strpos(polqual::text, '{VAR ') > 0 THEN 'false'
                           ELSE '(' || pg_get_expr(polqual, polrelid) || ')' END AS qual
            FROM pg_policy WHERE polrelid = d.stream_table AND EXISTS (
                SELECT FROM unnest(polroles) r WHERE CASE r WHEN 0 THEN true ELSE pg_has_role(r, 'USAGE') END)) y
            ON polcmd IN (command, '*')
        GROUP BY command
    LOOP
        EXECUTE test INTO passes;
        IF passes IS NOT TRUE THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('row-level security may hide rows of stream table %s from its owner', d.stream_table),
                HINT = format('Run ALTER TABLE %s NO FORCE ROW LEVEL SECURITY, or give role %s a policy USING (true).',
                              d.stream_table, d.owner::regrole);
        END IF;
    END LOOP;
END $$;

-- Lets the caller's statements write to a stream table, until it clears progress.writing again, as
-- freshet.start_progress() does. Unlike a setting, that row is beyond the reach of other roles.
-- Returns the number of this command, which grows with every write in a transaction.
CREATE FUNCTION freshet.begin_writing(d freshet.definitions) RETURNS bigint LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    step bigint;
BEGIN
    IF row_security_active(d.stream_table) THEN
        PERFORM freshet.require_visible_rows(d);
    END IF;
    UPDATE freshet.own_writing SET writing = pg_trigger_depth()
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix) RETURNING command::text INTO step;
    RETURN step;
END $$;

-- Asked in a trigger: whether the statement is a refresh's own, and not one of a trigger that it fired.
CREATE FUNCTION freshet.is_writing(in_schema name, of_prefix name) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    me oid := quote_ident(current_user)::regrole;
BEGIN
    RETURN (SELECT (whole).writing = pg_trigger_depth() - 1
            FROM freshet.newest_progress(me, in_schema, of_prefix)) IS TRUE;
END $$;

-- Deletes every row, and leaves the table to be recomputed.
CREATE FUNCTION freshet.empty_table(d freshet.definitions) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM freshet.start_progress(d), freshet.begin_writing(d);
    PERFORM freshet.run_pinned(d, format('DELETE FROM ONLY %s', d.stream_table));
    PERFORM freshet.start_progress(d);
END $$;

-- The server refuses to truncate a referenced table alone. One that reads it would be emptied as well, and
-- its rows would come back, but not those that went with them.
CREATE FUNCTION freshet.require_truncatable(relation regclass) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key record;
BEGIN
    FOR key IN SELECT conrelid::regclass AS child, confrelid::regclass AS parent FROM pg_constraint
               WHERE confrelid IN (SELECT stream_table FROM freshet.dependents(ARRAY[relation::oid]))
                 AND confdeltype IN ('c', 'n', 'd')
    LOOP
        IF NOT EXISTS (SELECT FROM pg_locks l
                       WHERE (l.relation, pid, mode) = (key.child, pg_backend_pid(), 'AccessExclusiveLock')) THEN
            RAISE feature_not_supported USING
                MESSAGE = format('cannot truncate stream table %s', relation),
                DETAIL = format('Table %s references %s, which reads it.', key.child, key.parent),
                HINT = format('Truncate %s at the same time, or use REFRESH STREAM TABLE ... FULL.', key.child);
        END IF;
    END LOOP;
END $$;

-- Called by a stream table's triggers, as the table's owner, for all but a refresh's writes.
CREATE FUNCTION freshet.guard(relation regclass, operation text) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d freshet.definitions := freshet.find(relation);
BEGIN
    PERFORM freshet.require_truncatable(relation) WHERE operation = 'TRUNCATE';
    IF operation = 'TRUNCATE' AND freshet.is_subscribed(relation) THEN
        -- Subscribers are told of each row that goes.
        PERFORM freshet.empty_table(d);
        UPDATE freshet.own_progress SET number = number + 1
        WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix);
    ELSIF operation = 'TRUNCATE' THEN
        PERFORM freshet.start_progress(d);
    -- The action of one of its foreign keys is part of an application's write, which must not fail.
    ELSIF operation <> 'INSERT' AND pg_trigger_depth() > 1 AND ((freshet.state(d)).g).writing IS NULL
          AND EXISTS (SELECT FROM pg_constraint WHERE conrelid = relation AND contype = 'f'
                         AND ARRAY[confdeltype, confupdtype] && '{c,n,d}') THEN
        PERFORM freshet.note_copied_row(d.owner_schema, d.prefix);
    ELSE
        RAISE wrong_object_type USING
            MESSAGE = format('cannot change stream table %s', relation),
            HINT = 'Change the tables that its query reads.';
    END IF;
END $$;

-- Refusing a row that is written as a replica would stop a subscription or a restore. So the row is
-- let in, and the next refresh recomputes. The update also fails a refresh that cannot see the row.
CREATE FUNCTION freshet.note_copied_row(in_schema name, of_prefix name) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    me oid := quote_ident(current_user)::regrole;
BEGIN
    UPDATE freshet.own_progress SET snapshot = NULL, own_xid = pg_current_xact_id()
    WHERE (owner, owner_schema, prefix) = (me, in_schema, of_prefix)
      AND (snapshot IS NOT NULL OR own_xid IS DISTINCT FROM pg_current_xact_id());
END $$;

-- A write through a parent fires no statement trigger, so a partition or a child needs every row guarded.
CREATE FUNCTION freshet.row_guard_firing(relation regclass) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN EXISTS (SELECT FROM pg_inherits WHERE inhrelid = relation) THEN 'ALWAYS' ELSE 'REPLICA' END;

-- Creates or replaces the guard's function, and the trigger that calls it for a replica's rows.
CREATE FUNCTION freshet.define_guard(relation regclass, owner_schema name, prefix name) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET check_function_bodies = off AS $$
BEGIN
    EXECUTE format('CREATE OR REPLACE FUNCTION %I.%I() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS %L',
                   owner_schema, prefix || '$guard', format($body$
BEGIN
    IF pg_catalog.texteq(TG_OP, 'TRUNCATE') OR NOT freshet.is_writing(%1$L, %2$L) THEN
        IF pg_catalog.texteq(TG_LEVEL, 'ROW')
           AND pg_catalog.texteq(pg_catalog.current_setting('session_replication_role'), 'replica') THEN
            PERFORM freshet.note_copied_row(%1$L, %2$L);
        ELSE
            PERFORM freshet.guard(TG_RELID, TG_OP);
        END IF;
    END IF;
    RETURN NULL;
END$body$, owner_schema, prefix));
    EXECUTE format('CREATE OR REPLACE TRIGGER freshet_replica AFTER INSERT OR UPDATE OR DELETE ON %1$s FOR EACH ROW'
                   ' EXECUTE FUNCTION %2$I.%3$I(%2$L); ALTER TABLE %1$s ENABLE %4$s TRIGGER freshet_replica',
                   relation, owner_schema, prefix || '$guard', freshet.row_guard_firing(relation));
END $$;

-- The guard trigger marks a table as a stream table. Its arguments are the table's options.
CREATE FUNCTION freshet.store_options(relation regclass, owner_schema name, prefix name, options text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE OR REPLACE TRIGGER freshet_guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE'
                   ' ON %s FOR EACH STATEMENT EXECUTE FUNCTION %I.%I(%s)', relation, owner_schema, prefix || '$guard',
                   (SELECT string_agg(quote_literal(o), ', ') FROM unnest(options) o));
END $$;

CREATE FUNCTION freshet.define_objects(relation regclass, owner_schema name, prefix name, options text[],
                                       settings text[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE VIEW %I.%I AS SELECT', owner_schema, prefix || '$lock');
    PERFORM freshet.create_runner(format('%I.%I', owner_schema, prefix || '$gate'), quote_ident(current_user)::regrole);
    PERFORM freshet.define_guard(relation, owner_schema, prefix);
    PERFORM freshet.store_options(relation, owner_schema, prefix, options);
    PERFORM freshet.define_entry(owner_schema, prefix, settings);
END $$;

-- Makes them again, as their owner, if an earlier format made them or a trigger fires wrongly.
CREATE FUNCTION freshet.remake_objects(d freshet.definitions) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM freshet.original_schemas WHERE relation = d.stream_table) OR NOT EXISTS (
        SELECT FROM pg_trigger WHERE (tgrelid, tgname) = (d.stream_table, 'freshet_replica')
           AND tgenabled::text = left(freshet.row_guard_firing(d.stream_table), 1)) THEN
        PERFORM freshet.define_guard(d.stream_table, d.owner_schema, d.prefix),
                freshet.define_entry(d.owner_schema, d.prefix, freshet.settings_of(d));
    END IF;
END $$;
