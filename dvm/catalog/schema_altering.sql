-- What ALTER STREAM TABLE, CREATE OR REPLACE and DROP ask of the server.

-- Stores a table's options, as its owner. That alone is no reason to recompute it.
CREATE FUNCTION freshet.set_options(d freshet.definitions, options text[]) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    p freshet.programs := (freshet.state(d)).p;
    before text := (freshet.fingerprint(d, p)).storage;
BEGIN
    EXECUTE format('CREATE OR REPLACE TRIGGER freshet_guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE'
                   ' ON %s FOR EACH STATEMENT EXECUTE FUNCTION %s(%s)', d.stream_table,
                   freshet.object_name(d, 'guard'),
                   (SELECT string_agg(quote_literal(o), ', ') FROM unnest(options) o));
    UPDATE freshet.own_progress SET storage = (freshet.fingerprint(d, p)).storage
    WHERE (owner, home, stem, storage) = (d.owner, d.home, d.stem, before);
END $$;

-- The other stream tables that read these, directly or not.
CREATE FUNCTION freshet.dependents(relations oid[]) RETURNS SETOF freshet.definitions LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH RECURSIVE below(relation) AS (
        SELECT unnest(relations)
        UNION
        SELECT coalesce(d.stream_table, c.oid) FROM below
        JOIN pg_depend ON (classid, refclassid, refobjid) = ('pg_rewrite'::regclass, 'pg_class'::regclass, relation)
        JOIN pg_rewrite r ON r.oid = objid JOIN pg_class c ON c.oid = ev_class
        LEFT JOIN freshet.definitions d
            ON (d.stem || '$query')::name = relname AND quote_ident(d.home)::regnamespace = relnamespace)
    SELECT d.* FROM freshet.definitions d
    WHERE stream_table IN (TABLE below) AND stream_table <> ALL (relations) ORDER BY stream_table::oid;
END;

-- Whether a stream table reads itself, through others or through a view.
CREATE FUNCTION freshet.is_cyclic(d freshet.definitions) RETURNS boolean LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH RECURSIVE above(relation) AS (
        SELECT unnest(freshet.inputs(d.stream_table))
        UNION
        SELECT unnest(freshet.inputs(relation)) FROM above)
    SELECT d.stream_table::oid IN (TABLE above);
END;

CREATE FUNCTION freshet.move_view(view regclass, heir oid, home name, name name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('ALTER VIEW %s RENAME TO %I', view, 'passing ' || view::oid);
    EXECUTE format('ALTER VIEW %s SET SCHEMA %I', view, home);
    EXECUTE format('ALTER VIEW %1$s OWNER TO %2$s; ALTER VIEW %1$s RENAME TO %3$I', view, heir::regrole, name);
END $$;

CREATE FUNCTION freshet.give_table(relation regclass, heir oid) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s OWNER TO %s', relation, heir::regrole);
END $$;

-- Gives a table and its query to another role. Returns what its other objects are to be made with.
CREATE FUNCTION freshet.hand_over(d freshet.definitions, heir oid, home name, OUT stem name, OUT settings text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM freshet.give_table(d.stream_table, heir);
    stem := (SELECT freshet.free_stem(home, nspname, relname, '$guard')
             FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = d.stream_table);
    settings := freshet.settings_of(d);
    PERFORM freshet.move_view(freshet.object_name(d, 'query')::regclass, heir, home, stem || '$query');
END $$;

-- How a stream table compares with a trial of its new definition. The path only served to read the text.
CREATE FUNCTION freshet.likeness(d freshet.definitions, trial freshet.definitions, OUT same_query boolean,
                                 OUT same_columns boolean, OUT settings text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
BEGIN
    settings := freshet.settings_of(trial);
    same_query := pg_get_viewdef(freshet.relation_in(d.home, d.stem || '$query'))
                  = pg_get_viewdef(freshet.relation_in(trial.home, trial.stem || '$query'))
                  AND settings[2:] = (freshet.settings_of(d))[2:];
    same_columns := ARRAY(SELECT c FROM freshet.columns_of(d.stream_table) c)::text
                    = ARRAY(SELECT c FROM freshet.columns_of(trial.stream_table) c)::text;
END $$;

CREATE FUNCTION freshet.columns_of(relation regclass)
RETURNS TABLE (place bigint, name name, type text) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT row_number() OVER (ORDER BY attnum), attname,
           concat(format_type(atttypid, atttypmod), ' COLLATE ' || nullif(attcollation, 0)::regcollation)
    FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped;
END;

-- The statements that would put back what a table loses with some columns, for when they come again.
CREATE FUNCTION freshet.belongings(relation regclass, leaving name[], staying name[]) RETURNS SETOF text
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH columns AS (SELECT attnum, attname, attacl, attname = ANY (leaving) AS leaves
                     FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped),
    objects AS (
        SELECT classid, objid FROM pg_depend JOIN columns ON attnum = refobjsubid
        WHERE (refclassid, refobjid, deptype) = ('pg_class'::regclass, relation, 'a')
        GROUP BY 1, 2 HAVING bool_or(leaves) AND bool_and(attname = ANY (staying)))
    SELECT statement FROM (
        SELECT 1, pg_get_indexdef(objid) FROM objects JOIN pg_index ON indexrelid = objid
        WHERE classid = 'pg_class'::regclass
        UNION ALL
        SELECT 1, format('ALTER TABLE %s ADD CONSTRAINT %I %s', relation, conname, pg_get_constraintdef(objid))
        FROM objects JOIN pg_constraint c ON (c.tableoid, c.oid) = (classid, objid) WHERE contype <> 'n'
        UNION ALL
        SELECT 2, format('COMMENT ON INDEX %s IS %L', objid::regclass, obj_description(objid, 'pg_class'))
        FROM objects WHERE classid = 'pg_class'::regclass AND obj_description(objid, 'pg_class') IS NOT NULL
        UNION ALL
        SELECT 2, s.* FROM columns, LATERAL (
            SELECT format('COMMENT ON COLUMN %s.%I IS %L', relation, attname, col_description(relation, attnum))
            UNION ALL
            SELECT format('GRANT %s (%I) ON %s TO %s%s', privilege_type, attname, relation,
                          coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'),
                          CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) FROM aclexplode(attacl)) s
        WHERE leaves AND attname = ANY (staying)) b (turn, statement)
    ORDER BY turn;
END;

-- Gives a stream table the columns and the rows of its query. Readers wait only from the first
-- change of a column. A column cannot move, so those after a new one are dropped and made again.
CREATE FUNCTION freshet.reshape(d freshet.definitions, with_data boolean) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model regclass := freshet.object_name(d, 'query');
    rows text := freshet.object_name(d, 'rows');
    names name[] := ARRAY(SELECT name FROM freshet.columns_of(model));
    leaving name[] := '{}';
    kept integer := 0;
    changes text[];
    restorations text[];
    statement text;
    c record;
BEGIN
    FOR c IN SELECT o.name, o.type, n.type AS wanted
             FROM freshet.columns_of(d.stream_table) o LEFT JOIN freshet.columns_of(model) n USING (name)
             ORDER BY o.place
    LOOP
        IF c.name IS DISTINCT FROM names[kept + 1] THEN
            leaving := leaving || c.name;
            changes := changes || format('DROP COLUMN %I', c.name);
        ELSE
            kept := kept + 1;
            changes := changes || CASE WHEN c.type <> c.wanted
                                       THEN format('ALTER COLUMN %I TYPE %s USING NULL', c.name, c.wanted) END;
        END IF;
    END LOOP;
    changes := changes || ARRAY(SELECT format('ADD COLUMN %I %s', name, type) FROM freshet.columns_of(model)
                                WHERE place > kept);
    PERFORM freshet.run_pinned(d, format('CREATE TABLE %s AS TABLE %s WITH %s DATA', rows, model,
                                         CASE WHEN with_data THEN '' ELSE 'NO' END));
    PERFORM set_config('freshet.writing', d.stream_table::oid::text, true);
    EXECUTE format('DELETE FROM ONLY %s', d.stream_table);
    PERFORM freshet.drop_key_indexes(d, NULL);
    restorations := ARRAY(SELECT freshet.belongings(d.stream_table, leaving, names));
    EXECUTE format('ALTER TABLE %s %s', d.stream_table, array_to_string(changes, ', '));
    EXECUTE format('INSERT INTO %1$s TABLE %2$s; DROP TABLE %2$s', d.stream_table, rows);
    PERFORM freshet.start_progress(d);
    PERFORM set_config('freshet.writing', '', true);
    FOREACH statement IN ARRAY restorations LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- Drops the indexes that were made to find a table's rows, other than one.
CREATE FUNCTION freshet.drop_key_indexes(d freshet.definitions, spared oid) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    index regclass;
BEGIN
    FOR index IN SELECT indexrelid FROM pg_index
                 WHERE indrelid = d.stream_table AND indexrelid IS DISTINCT FROM spared AND NOT indisunique
                   AND pg_get_expr(indexprs, indrelid) LIKE 'hash\_record\_extended(ROW(%), (0)::bigint)'
    LOOP
        EXECUTE format('DROP INDEX %s', index);
    END LOOP;
END $$;
