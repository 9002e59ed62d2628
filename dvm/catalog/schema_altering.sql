-- What ALTER STREAM TABLE, CREATE OR REPLACE and DROP ask of the server.

-- Stores a table's options, as its owner. That alone is no reason to recompute it.
CREATE FUNCTION freshet.set_options(d freshet.definitions, options text[]) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before text := freshet.guard_version(d.stream_table);
BEGIN
    PERFORM freshet.store_options(d.stream_table, d.owner_schema, d.prefix, options);
    UPDATE freshet.own_progress SET storage_hash = replace(storage_hash, before, freshet.guard_version(d.stream_table))
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix);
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
            ON (d.prefix || '$query')::name = relname AND quote_ident(d.owner_schema)::regnamespace = relnamespace)
    SELECT d.* FROM freshet.definitions d
    WHERE stream_table IN (TABLE below) AND stream_table <> ALL (relations) ORDER BY stream_table::oid;
END;

-- Fails if a stream table reads itself, through others or through a view.
CREATE FUNCTION freshet.refuse_cycle(d freshet.definitions, title text) RETURNS void LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF d.stream_table::oid IN (WITH RECURSIVE above(relation) AS (
                                   SELECT unnest(freshet.inputs(d.stream_table))
                                   UNION
                                   SELECT unnest(freshet.inputs(relation)) FROM above)
                               TABLE above) THEN
        RAISE invalid_object_definition USING MESSAGE = format('stream table "%s" would read itself', title),
            HINT = 'A cycle cannot be refreshed. Within one query, use WITH RECURSIVE.';
    END IF;
END $$;

CREATE FUNCTION freshet.move_view(view regclass, new_owner oid, owner_schema name, name name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('ALTER VIEW %s RENAME TO %I', view, 'passing ' || view::oid);
    EXECUTE format('ALTER VIEW %s SET SCHEMA %I', view, owner_schema);
    EXECUTE format('ALTER VIEW %1$s OWNER TO %2$s; ALTER VIEW %1$s RENAME TO %3$I', view, new_owner::regrole, name);
END $$;

-- How a stream table compares with a trial of its new definition. The path only served to read the text.
CREATE FUNCTION freshet.compare_definitions(d freshet.definitions, trial freshet.definitions, OUT same_query boolean,
                                            OUT same_columns boolean, OUT settings text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
BEGIN
    settings := freshet.settings_of(trial);
    same_query := pg_get_viewdef(freshet.relation_in(d.owner_schema, d.prefix || '$query'))
                  = pg_get_viewdef(freshet.relation_in(trial.owner_schema, trial.prefix || '$query'))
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
CREATE FUNCTION freshet.restore_statements(relation regclass, leaving name[], staying name[]) RETURNS SETOF text
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH columns AS (SELECT attnum, attname, attacl, attnotnull, attname = ANY (leaving) AS leaves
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
            SELECT format('ALTER TABLE %s ALTER %I SET NOT NULL', relation, attname) WHERE attnotnull
            UNION ALL
            SELECT format('GRANT %s (%I) ON %s TO %s%s', privilege_type, attname, relation,
                          coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'),
                          CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) FROM aclexplode(attacl)) s
        WHERE leaves AND attname = ANY (staying)) b (phase, statement)
    ORDER BY phase;
END;

-- Gives a stream table the columns and the rows of its query. Readers wait only from the first
-- change of a column. A column cannot move, so those after a new one are dropped and made again.
-- A table that is referenced, or is read by one that is, keeps its rows meanwhile, and then gets the
-- differences.
CREATE FUNCTION freshet.replace_columns(d freshet.definitions, with_data boolean) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model regclass := freshet.object_name(d, 'query');
    rows text := freshet.object_name(d, 'rows');
    names name[] := ARRAY(SELECT name FROM freshet.columns_of(model));
    keeps_rows boolean;
    leaving name[] := '{}';
    kept integer := 0;
    changes text[];
    restorations text[] := '{}';
    statement text;
    c record;
BEGIN
    EXECUTE format('LOCK ONLY %s IN ROW EXCLUSIVE MODE', d.stream_table);
    keeps_rows := freshet.needs_checked_writes(d.stream_table)
                  OR EXISTS (SELECT FROM freshet.dependents(ARRAY[d.stream_table::oid]) x
                             WHERE freshet.is_referenced(x.stream_table));
    FOR c IN SELECT o.name, o.type, n.type AS wanted, attnotnull, format_type(m.atttypid, NULL) AS base,
                    a.attnum IN (SELECT unnest(conkey) FROM pg_constraint
                                 WHERE conrelid = d.stream_table AND contype IN ('p', 'u')
                                 UNION SELECT unnest(confkey) FROM pg_constraint WHERE confrelid = d.stream_table)
                        AS is_key
             FROM freshet.columns_of(d.stream_table) o
             JOIN (SELECT attrelid, attname, attnum, attnotnull FROM pg_attribute) a
                 ON (a.attrelid, a.attname) = (d.stream_table, o.name)
             LEFT JOIN freshet.columns_of(model) n USING (name)
             LEFT JOIN (SELECT attrelid, attname, atttypid FROM pg_attribute) m
                 ON (m.attrelid, m.attname) = (model, o.name)
             ORDER BY o.place
    LOOP
        IF c.name IS DISTINCT FROM names[kept + 1] THEN
            leaving := leaving || c.name;
            changes := changes || format('DROP COLUMN %I', c.name);
            CONTINUE;
        END IF;
        kept := kept + 1;
        CONTINUE WHEN c.type = c.wanted;
        IF keeps_rows AND c.is_key THEN
            changes := changes || format('ALTER COLUMN %1$I TYPE %2$s USING %1$I::text::%3$s',
                                         c.name, c.wanted, c.base);
        ELSE
            changes := changes || format('ALTER COLUMN %I TYPE %s USING NULL', c.name, c.wanted);
            IF keeps_rows AND c.attnotnull THEN
                changes := changes || format('ALTER COLUMN %I DROP NOT NULL', c.name);
                restorations := restorations || format('ALTER TABLE %s ALTER COLUMN %I SET NOT NULL',
                                                       d.stream_table, c.name);
            END IF;
        END IF;
    END LOOP;
    changes := changes || ARRAY(SELECT format('ADD COLUMN %I %s', name, type) FROM freshet.columns_of(model)
                                WHERE place > kept);
    PERFORM freshet.run_pinned(d, format('CREATE UNLOGGED TABLE %s AS TABLE %s WITH %s DATA', rows, model,
                                         CASE WHEN with_data OR keeps_rows THEN '' ELSE 'NO' END));
    IF NOT keeps_rows THEN
        PERFORM freshet.empty_table(d);
    END IF;
    PERFORM freshet.drop_key_indexes(d);
    restorations := restorations || ARRAY(SELECT freshet.restore_statements(d.stream_table, leaving, names));
    EXECUTE format('ALTER TABLE %s %s', d.stream_table, array_to_string(changes, ', '));
    PERFORM freshet.start_progress(d), freshet.begin_writing(d);
    PERFORM freshet.run_pinned(d, format(CASE WHEN keeps_rows THEN 'SELECT freshet.copy_rows(%L, %L)'
                                              ELSE 'INSERT INTO %s TABLE %s' END, d.stream_table, rows));
    PERFORM freshet.start_progress(d);
    FOREACH statement IN ARRAY format('DROP TABLE %s', rows) || restorations LOOP
        PERFORM freshet.run_pinned(d, statement);
    END LOOP;
END $$;
