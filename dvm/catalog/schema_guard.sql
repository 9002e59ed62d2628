-- The objects that define a stream table, beside the table and its query, and the guard among them,
-- which keeps out every write but a refresh's. They outlive any compilation.

-- Lets the caller's statements write to a stream table, until it clears progress.writing again, as
-- freshet.start_progress() does. Unlike a setting, that row is beyond the reach of other roles.
-- Returns the number of this command, which grows with every write in a transaction.
CREATE FUNCTION freshet.begin_writing(d freshet.definitions) RETURNS bigint LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    step bigint;
BEGIN
    UPDATE freshet.own_writing SET writing = true WHERE (owner, home, stem) = (d.owner, d.home, d.stem)
    RETURNING command::text INTO step;
    RETURN step;
END $$;

CREATE FUNCTION freshet.is_writing(in_home name, of_stem name) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    me oid := quote_ident(current_user)::regrole;
BEGIN
    RETURN EXISTS (SELECT FROM freshet.progress WHERE (owner, home, stem) = (me, in_home, of_stem) AND writing);
END $$;

-- Deletes every row, and leaves the table to be recomputed.
CREATE FUNCTION freshet.empty_table(d freshet.definitions) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM freshet.start_progress(d), freshet.begin_writing(d);
    PERFORM freshet.run_pinned(d, format('DELETE FROM ONLY %s', d.stream_table));
    PERFORM freshet.start_progress(d);
END $$;

-- Called by a stream table's triggers, as the table's owner, for all but a refresh's writes.
CREATE FUNCTION freshet.guard(relation regclass, operation text) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d freshet.definitions := freshet.find(relation);
BEGIN
    IF operation = 'TRUNCATE' AND freshet.is_subscribed(relation) THEN
        -- Subscribers are told of each row that goes.
        PERFORM freshet.empty_table(d);
        UPDATE freshet.own_progress SET number = number + 1 WHERE (owner, home, stem) = (d.owner, d.home, d.stem);
    ELSIF operation = 'TRUNCATE' THEN
        PERFORM freshet.start_progress(d);
    ELSIF NOT freshet.is_writing(d.home, d.stem) THEN
        RAISE wrong_object_type USING
            MESSAGE = format('cannot change stream table %s', relation),
            HINT = 'Change the tables that its query reads.';
    END IF;
END $$;

-- Refusing a row that is written as a replica would stop a subscription or a restore. So the row is
-- let in, and the next refresh recomputes. The update also fails a refresh that cannot see the row.
CREATE FUNCTION freshet.note_copied_row(in_home name, of_stem name) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    me oid := quote_ident(current_user)::regrole;
BEGIN
    UPDATE freshet.own_progress SET snapshot = NULL, own_xid = pg_current_xact_id()
    WHERE (owner, home, stem) = (me, in_home, of_stem)
      AND (snapshot IS NOT NULL OR own_xid IS DISTINCT FROM pg_current_xact_id());
END $$;

-- Creates or replaces the guard's function, and the trigger that calls it for a replica's rows.
CREATE FUNCTION freshet.define_guard(relation regclass, home name, stem name) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE OR REPLACE FUNCTION %I.%I() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS %L',
                   home, stem || '$guard', format($body$
BEGIN
    IF pg_catalog.texteq(TG_OP, 'TRUNCATE') OR NOT freshet.is_writing(%1$L, %2$L) THEN
        IF pg_catalog.texteq(TG_LEVEL, 'ROW') THEN
            PERFORM freshet.note_copied_row(%1$L, %2$L);
        ELSE
            PERFORM freshet.guard(TG_RELID, TG_OP);
        END IF;
    END IF;
    RETURN NULL;
END$body$, home, stem));
    EXECUTE format('CREATE OR REPLACE TRIGGER freshet_replica AFTER INSERT OR UPDATE OR DELETE ON %1$s FOR EACH ROW'
                   ' EXECUTE FUNCTION %2$I.%3$I(%2$L); ALTER TABLE %1$s ENABLE REPLICA TRIGGER freshet_replica',
                   relation, home, stem || '$guard');
END $$;

-- The guard trigger marks a table as a stream table. Its arguments are the table's options.
CREATE FUNCTION freshet.store_options(relation regclass, home name, stem name, options text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE OR REPLACE TRIGGER freshet_guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE'
                   ' ON %s FOR EACH STATEMENT EXECUTE FUNCTION %I.%I(%s)', relation, home, stem || '$guard',
                   (SELECT string_agg(quote_literal(o), ', ') FROM unnest(options) o));
END $$;

CREATE FUNCTION freshet.define_objects(relation regclass, home name, stem name, options text[], settings text[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE VIEW %I.%I AS SELECT', home, stem || '$lock');
    PERFORM freshet.create_gate(format('%I.%I', home, stem || '$gate'), quote_ident(current_user)::regrole);
    PERFORM freshet.define_guard(relation, home, stem);
    PERFORM freshet.store_options(relation, home, stem, options);
    PERFORM freshet.define_entry(home, stem, settings);
END $$;

-- Makes them again, as their owner, if an earlier format made them or someone has switched a trigger.
CREATE FUNCTION freshet.renew_objects(d freshet.definitions) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF freshet.original_home(d.stream_table) IS NULL THEN
        PERFORM freshet.define_guard(d.stream_table, d.home, d.stem),
                freshet.define_entry(d.home, d.stem, freshet.settings_of(d));
    END IF;
END $$;
