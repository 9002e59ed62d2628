-- What the compiler asks of the server. These are functions because each must survive an error.

-- Runs a script that the server may refuse, and returns its complaint without failing.
CREATE FUNCTION freshet.attempt(sql text, path text, money_locale text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lc_monetary = 'C'
SET array_nulls = on SET transform_null_equals = off SET xmloption = content AS $$
BEGIN
    PERFORM set_config('lc_monetary', money_locale, true), set_config('search_path', path, true);
    EXECUTE sql;
    RETURN NULL;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR feature_not_supported OR data_exception
            OR program_limit_exceeded OR integrity_constraint_violation THEN
    RETURN SQLERRM;
END $$;

-- What a view's text can fail to carry: which operators and functions its names meant, the names of
-- a row's fields, an XML constant's declaration, that two equal grouping keys were two, and which query
-- a column that USING merges belongs to. A minus sign may join its number.
CREATE FUNCTION freshet.meaning(view regclass) RETURNS text[] LANGUAGE sql
RETURN ARRAY(
    SELECT m[1] FROM pg_rewrite, regexp_matches(ev_action, ':(?:funcid|opno|aggfnoid|winfnoid) (\d+)', 'g') m
    WHERE ev_class = view
      AND NOT EXISTS (SELECT FROM pg_operator WHERE oid = m[1]::oid AND oid < 16384 AND oprleft = 0)
    UNION
    SELECT m[1] FROM pg_rewrite, regexp_matches(ev_action, ':row_format \d :colnames (\([^)]*\))', 'g') m
    WHERE ev_class = view
    UNION
    SELECT m[1] FROM pg_rewrite, regexp_matches(ev_action, ':consttype 142 [^}]*(:constvalue [^}]*)', 'g') m
    WHERE ev_class = view
    UNION
    SELECT 'keys ' || coalesce(sum(cardinality(string_to_array(m[1], '{'))), 0) FROM pg_rewrite,
         regexp_matches(ev_action, ':groupClause \(([^()]*)\) :groupDistinct \w+ :groupingSets \(', 'g') m
    WHERE ev_class = view
    UNION
    SELECT 'levels ' || coalesce(sum(m[1]::integer), 0)
    FROM pg_rewrite, regexp_matches(ev_action, ':varlevelsup ([1-9]\d*)', 'g') m WHERE ev_class = view
    ORDER BY 1);

-- The canonical text of "SELECT FROM (query) q", for a view or for a table's virtual columns.
-- The text must mean under `path` what the view does. `scratch` is a name that is free.
CREATE FUNCTION freshet.canonical(relation regclass, scratch text, path text, money_locale text,
                                  OUT definition text, OUT problem text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lc_monetary = 'C' SET DateStyle = ISO
SET IntervalStyle = postgres SET extra_float_digits = 3 SET bytea_output = hex AS $$
DECLARE
    is_view boolean := (SELECT relkind = 'v' FROM pg_class WHERE oid = relation);
    query text;
BEGIN
    PERFORM set_config('lc_monetary', money_locale, true);
    IF is_view THEN
        query := rtrim(pg_get_viewdef(relation), ';');
    ELSE
        SELECT format('SELECT %s FROM %s', string_agg(
                   CASE attgenerated WHEN 'v'
                        THEN format('(%s)::%s %s AS %I', pg_get_expr(adbin, adrelid),
                                    format_type(atttypid, atttypmod),
                                    'COLLATE ' || nullif(attcollation, 0)::regcollation, attname)
                        ELSE quote_ident(attname) END, ', ' ORDER BY attnum), relation)
        INTO query
        FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped;
    END IF;
    problem := freshet.attempt(format('CREATE VIEW %s AS SELECT FROM (%s) q', scratch, query), path,
                               money_locale);
    IF problem IS NULL THEN
        definition := pg_get_viewdef(scratch::regclass);
        IF is_view AND freshet.meaning(relation) <> freshet.meaning(scratch::regclass) THEN
            problem := 'the server prints it as text that means something else';
        END IF;
        EXECUTE format('DROP VIEW %s', scratch);
    END IF;
END $$;

CREATE FUNCTION freshet.base_type(type oid, typmod integer, OUT base oid, OUT modifier integer)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    LOOP
        base := type;
        modifier := typmod;
        SELECT typbasetype, typtypmod INTO type, typmod FROM pg_type WHERE oid = base AND typtype = 'd';
        EXIT WHEN NOT FOUND;
    END LOOP;
END $$;

-- What the rules may do with each column of a relation. See ColumnType in the compiler.
CREATE FUNCTION freshet.describe(relation regclass)
RETURNS TABLE (name name, type oid, base name, hashable boolean, comparable boolean, loose boolean,
               equals text, most_bytes integer, index_method text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    c record;
    value text;
BEGIN
    FOR c IN
        SELECT attname, atttypid, b.modifier, t.oid, t.typtype, t.typlen, t.typcategory,
               CASE WHEN t.typtype = 'e' THEN 'anyenum'
                    WHEN t.typnamespace = 'pg_catalog'::regnamespace THEN t.typname ELSE '' END AS base,
               (SELECT collisdeterministic FROM pg_collation WHERE oid = attcollation) IS NOT FALSE
                   AS deterministic
        FROM pg_attribute, freshet.base_type(atttypid, atttypmod) b, pg_type t
        WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND t.oid = b.base
        ORDER BY attnum
    LOOP
        name := c.attname;
        type := c.atttypid;
        base := c.base;
        loose := NOT (ltrim(base, '_') IN ('bool', 'int2', 'int4', 'int8', 'oid', 'date', 'time', 'uuid',
                                           'timestamp', 'timestamptz', 'bytea', 'char', 'anyenum')
                      OR ltrim(base, '_') IN ('text', 'varchar', 'name') AND c.deterministic
                      OR base IN ('numeric', 'bpchar') AND c.modifier >= 0 AND c.deterministic);
        hashable := NOT loose;
        comparable := NOT loose;
        IF loose THEN
            value := format('ROW((NULL::%s).%I)', relation, name);
            comparable := freshet.attempt(format('SELECT record_eq(%s, %1$s)', value), 'pg_catalog', 'C')
                          IS NULL;
            hashable := freshet.attempt(format('SELECT hash_record_extended(%s, 0)', value),
                                        'pg_catalog', 'C') IS NULL;
        END IF;
        SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) INTO equals
        FROM pg_opclass k
        JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype, amopstrategy)
                      = (opcfamily, opcintype, opcintype, 3)
        JOIN pg_operator o ON o.oid = amopopr
        WHERE opcdefault AND opcmethod = (SELECT oid FROM pg_am WHERE amname = 'btree')
          AND opcintype = CASE WHEN base = 'varchar' THEN 'text'::regtype
                               WHEN c.typtype = 'e' AND c.oid = type THEN 'anyenum'::regtype
                               ELSE c.oid END;
        most_bytes := CASE WHEN c.typlen > 0 THEN c.typlen + 8
                           WHEN base IN ('varchar', 'bpchar') AND c.modifier BETWEEN 0 AND 400 THEN 4 * c.modifier
                           WHEN base = 'numeric' AND c.modifier >= 0 THEN (c.modifier >> 16) / 2 + 16 ELSE 0 END;
        index_method := CASE WHEN equals IS NOT NULL AND (most_bytes > 0 OR base = 'numeric') THEN 'btree'
                             WHEN base IN ('text', 'varchar') AND c.deterministic THEN 'spgist'
                             WHEN hashable AND (equals IS NOT NULL OR c.typcategory = 'A') THEN 'hash' END;
        RETURN NEXT;
    END LOOP;
END $$;

-- Whether the state of a generation has a column that holds whole rows of a table.
CREATE FUNCTION freshet.stores_table_rows(owner_schema name, prefix name, of_generation integer) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM freshet.compiled_relations(owner_schema, prefix)
        JOIN pg_attribute ON attrelid = relation AND attnum > 0 JOIN pg_type a ON a.oid = atttypid
        JOIN pg_type t ON t.oid IN (a.oid, a.typelem) JOIN pg_class c ON c.oid = t.typrelid
        WHERE generation = of_generation AND kind = 'r'
          AND c.relkind IN ('r', 'p', 'f') AND c.relnamespace <> quote_ident(owner_schema)::regnamespace);
END $$;

-- Drops what the compiler made for a stream table, and with `entirely` its definition too.
CREATE FUNCTION freshet.drop_objects(owner_schema name, prefix name, entirely boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    compiled constant text := E'^v?\\d+(_\\w+)?$';
    statement text;
BEGIN
    PERFORM freshet.drop_private_settings(owner_schema, prefix) WHERE entirely;
    PERFORM freshet.drop_functions(owner_schema, prefix, '{}');
    PERFORM freshet.release_function(entry, 'NULL::freshet.definitions, NULL')
    FROM freshet.function_in(owner_schema, prefix || '$refresh') entry WHERE entirely AND entry IS NOT NULL;
    FOR statement IN
        SELECT format('DROP %s IF EXISTS %I.%I CASCADE', kind, owner_schema, name) FROM (
            SELECT proname, 'FUNCTION' FROM pg_proc
            WHERE proname >= prefix || '$' AND proname < prefix || '%'
              AND pronamespace = quote_ident(owner_schema)::regnamespace
            UNION ALL
            SELECT relname, CASE relkind WHEN 'r' THEN 'TABLE' WHEN 'v' THEN 'VIEW'
                                         ELSE 'MATERIALIZED VIEW' END FROM pg_class
            WHERE relname >= prefix || '$' AND relname < prefix || '%' AND relkind IN ('r', 'v', 'm')
              AND relnamespace = quote_ident(owner_schema)::regnamespace) o (name, kind)
        WHERE entirely OR substr(name, length(prefix) + 2) ~ compiled
    LOOP
        EXECUTE statement;
    END LOOP;
    IF entirely THEN
        EXECUTE format('DELETE FROM %I.errors WHERE stem = $1', owner_schema) USING prefix;
    END IF;
    PERFORM freshet.forget(owner_schema, prefix);
END $$;

CREATE FUNCTION freshet.notify(message text, detail text, hint text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF hint IS NOT NULL THEN
        RAISE NOTICE USING MESSAGE = message, DETAIL = detail, HINT = hint;
    ELSIF detail IS NOT NULL THEN
        RAISE NOTICE USING MESSAGE = message, DETAIL = detail;
    ELSE
        RAISE NOTICE USING MESSAGE = message;
    END IF;
END $$;
