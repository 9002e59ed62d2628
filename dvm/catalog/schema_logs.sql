-- Capture by triggers: installing and trimming change logs, as their owner.

-- How a column is logged. See LogColumn. An enum is logged as text, since a log can outlast its
-- readers by a while, and must not keep it from being dropped.
CREATE FUNCTION freshet.logged_type(source_type oid, typmod integer, OUT type text, OUT element text,
                                    OUT varies boolean)
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    SELECT format_type(t.oid, CASE WHEN t.oid = b.base THEN b.modifier END),
           CASE WHEN t.oid < 10000 AND t.typtype IN ('b', 'r', 'm') AND t.typcategory <> 'A' AND t.typarray <> 0
                THEN format('pg_catalog.%I', t.typname) END,
           t.typlen < 0
    INTO type, element, varies
    FROM freshet.base_type(source_type, typmod) b JOIN pg_type s ON s.oid = b.base
    LEFT JOIN pg_type e ON e.oid = s.typelem
    JOIN pg_type t ON t.oid = CASE WHEN 'e' IN (s.typtype, e.typtype) THEN 'text'::regtype::oid ELSE s.oid END;
END $$;

-- The rows in every chunk, so that the server's counts of chunks tell of rows too.
CREATE FUNCTION freshet.chunk_rows() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 250;

-- The server's estimate of the rows in a log.
CREATE FUNCTION freshet.estimated_rows(l freshet.logs) RETURNS bigint LANGUAGE sql STABLE
RETURN pg_stat_get_live_tuples(coalesce(l.key_queue, freshet.relation_in(l.owner_schema, l.name || '#log')))
       + coalesce(freshet.chunk_rows()
                  * pg_stat_get_live_tuples(freshet.relation_in(l.owner_schema, l.name || '#chunks')), 0);

-- Truncating a log loses changes, so it is logged as a source's TRUNCATE is.
CREATE FUNCTION freshet.log_truncation() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('INSERT INTO %I.%I (w) VALUES (0)', TG_TABLE_SCHEMA,
                   regexp_replace(TG_TABLE_NAME, 'chunks$', 'log'));
    RETURN NULL;
END $$;

CREATE FUNCTION freshet.log_truncations(log regclass) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE (tgrelid, tgname, tgenabled) = (log, 'log_truncation', 'A')) THEN
        EXECUTE format('CREATE OR REPLACE TRIGGER log_truncation AFTER TRUNCATE ON %1$s EXECUTE FUNCTION'
                       ' freshet.log_truncation(); ALTER TABLE %1$s ENABLE ALWAYS TRIGGER log_truncation', log);
    END IF;
END $$;

CREATE FUNCTION freshet.trim_rows(in_schema name, log name, readers freshet.progress[]) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chunks regclass := to_regclass(format('%I.%I', in_schema, log || '#chunks'));
BEGIN
    IF readers <> '{}' THEN
        PERFORM freshet.delete_consumed(format('%I.%I', in_schema, log || '#log'), 'true', readers);
        IF pg_relation_size(chunks) > 0 THEN
            PERFORM freshet.delete_consumed(chunks::text, 'true', readers);
        END IF;
    END IF;
END $$;

-- When the server refuses to retype a column, it names the first object that it finds to depend on
-- it. That should be one named after a stream table, so a log's function is made again to come later.
CREATE FUNCTION freshet.reorder_dependencies(d freshet.definitions) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    anchor oid;
BEGIN
    FOR anchor IN
        SELECT freshet.function_in(owner_schema, name || '#columns')
        FROM (SELECT * FROM freshet.trigger_logs((freshet.state(d)).p) OFFSET 0) l
        WHERE pg_try_advisory_xact_lock(hashtextextended(owner_schema || '/' || source, 0))
    LOOP
        FOR attempt IN 1 .. 3 LOOP
            EXIT WHEN NOT EXISTS (
                SELECT FROM pg_depend a WHERE (classid, objid) = ('pg_proc'::regclass, anchor) AND refobjsubid > 0
                   AND NOT EXISTS (SELECT FROM pg_depend b
                                   WHERE (b.refclassid, b.refobjid, b.refobjsubid)
                                         = (a.refclassid, a.refobjid, a.refobjsubid)
                                     AND b.classid = 'pg_rewrite'::regclass AND b.ctid < a.ctid));
            EXECUTE pg_get_functiondef(anchor);
        END LOOP;
    END LOOP;
END $$;

-- Drops the functions whose results a log's columns held.
CREATE FUNCTION freshet.drop_column_functions(owner_schema name, log name) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE concat((SELECT string_agg(freshet.drop_statement('pg_proc', oid), '') FROM pg_proc
                    WHERE proname >= (log || '#c0')::name AND proname < (log || '#c:')::name
                      AND pronamespace = quote_ident(owner_schema)::regnamespace));
END $$;

-- Afterwards the triggers log nothing, and nothing depends on the source.
CREATE FUNCTION freshet.retire_log(owner_schema name, log name) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    EXECUTE format('DROP FUNCTION IF EXISTS %1$I.%2$I; CREATE OR REPLACE FUNCTION %1$I.%3$I() RETURNS regclass'
                   ' LANGUAGE sql IMMUTABLE RETURN NULL::regclass', owner_schema, log || '#columns', log || '#same');
END $$;

-- Called now and then by a source's writers, as the log's owner, so that the log is bounded when no
-- scheduler trims it. At twice max_backlog it is retired, and its readers must be compiled again.
-- An immediate table cannot wait for that, so its log is emptied, which makes the readers recompute.
CREATE FUNCTION freshet.cap_log(log regclass) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most bigint := 2 * freshet.max_backlog();
    place text[] := (pg_identify_object_as_address('pg_class'::regclass, log, 0)).object_names;
    owner_schema name := place[1];
    name name := left(place[2], -length('#log'));
    chunks regclass := format('%I.%I', owner_schema, name || '#chunks');
    source oid;
    deleted boolean;
BEGIN
    -- A row takes at least two bytes, and PostgreSQL 14 is slow to give its statistics.
    IF pg_table_size(log) + pg_table_size(chunks) < 2 * most THEN
        RETURN;
    ELSIF (SELECT sum(rows * (pg_stat_get_live_tuples(part) + pg_stat_get_xact_tuples_inserted(part)))
           FROM (VALUES (log, 1), (chunks, freshet.chunk_rows())) p (part, rows)) <= most THEN
        RETURN;
    END IF;
    SELECT refobjid INTO source FROM pg_depend
    WHERE (classid, objid, refclassid)
          = ('pg_proc'::regclass, freshet.function_in(owner_schema, name || '#columns'), 'pg_class'::regclass)
    LIMIT 1;
    IF pg_try_advisory_xact_lock(hashtextextended(owner_schema || '/' || source, 0)) IS NOT TRUE THEN
        RETURN;
    ELSIF freshet.function_in(owner_schema, name || '#turn') IS NULL THEN
        PERFORM freshet.retire_log(owner_schema, name);
        RETURN;
    END IF;
    EXECUTE format('WITH singles AS (DELETE FROM %s WHERE xid <> $1 RETURNING 1),'
                   ' chunks AS (DELETE FROM %s WHERE xid <> $1 RETURNING 1)'
                   ' SELECT EXISTS (TABLE singles UNION ALL TABLE chunks)', log, chunks)
    INTO deleted USING pg_current_xact_id();
    IF deleted THEN
        EXECUTE format('INSERT INTO %s (w) VALUES (0)', log);
    END IF;
END $$;
