
-- This runs in the writer's session, with the owner's rights. Setting search_path would slow every
-- write, so every function, operator and type here has its schema, "record" included.
DECLARE
    written pg_catalog.int8;
    large pg_catalog.int8;
    skipped pg_catalog.int8;
    portal pg_catalog.refcursor;
    chunk pg_catalog.record;
    owner_schema pg_catalog.text;
    source pg_catalog.oid;
    list pg_catalog.text;
    columns pg_catalog.text;
BEGIN
    -- Each expression costs a little in every transaction, so there are few on the common paths.
    -- The names below hold only while this function's schema keeps its name. Its OID is the quick
    -- proof of that, until a restore changes it. An owner that may not use the schema logs nothing,
    -- and recomputes once it may: see freshet.fingerprint().
    IF (pg_catalog.oideq(pg_catalog.to_regnamespace(${quoted_schema:L}), ${schema_oid:L})
        AND pg_catalog.has_schema_privilege(${schema_oid:L}::pg_catalog.oid, 'USAGE')) IS NOT TRUE THEN
        owner_schema := (
            SELECT (pg_catalog.pg_identify_object('pg_catalog.pg_proc'::pg_catalog.regclass, tgfoid, 0)).schema
            FROM pg_catalog.pg_trigger
            WHERE tgrelid OPERATOR(pg_catalog.=) TG_RELID AND tgname OPERATOR(pg_catalog.=) TG_NAME);
        IF pg_catalog.has_schema_privilege(pg_catalog.to_regnamespace(owner_schema), 'USAGE') IS NOT TRUE THEN
            RETURN NULL;
        ELSIF owner_schema OPERATOR(pg_catalog.=) pg_catalog.quote_ident(${owner_schema:L}) THEN
            owner_schema := NULL;
        END IF;
    END IF;

    IF owner_schema IS NOT NULL THEN
        -- A row of weight 0 makes the log's readers recompute, once the schema has its name back.
        IF pg_catalog.to_regproc(pg_catalog.format('%s.%I', owner_schema, ${columns_name:L})) IS NOT NULL THEN
            EXECUTE pg_catalog.format('INSERT INTO %s.%I (w) VALUES (0)', owner_schema, ${log_name:L});
        END IF;
    -- The CASE keeps the constant in the plan.
    ELSIF (CASE WHEN TG_LEVEL OPERATOR(pg_catalog.=) 'STATEMENT' THEN ${same}() END) IS NOT NULL THEN
        IF TG_OP OPERATOR(pg_catalog.=) 'UPDATE' THEN
            ${update}
        ELSIF TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN
            ${insert}
        ELSIF TG_OP OPERATOR(pg_catalog.=) 'DELETE' THEN
            ${delete}
        ELSE
            INSERT INTO ${log} (w) VALUES (0);
        END IF;
        ${rest}
    ELSIF (CASE WHEN TG_LEVEL OPERATOR(pg_catalog.=) 'ROW' THEN ${same}() END) IS NOT NULL THEN
        IF TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN
            INSERT INTO ${log} (relation, w${logged}) VALUES (TG_RELID, 1${new});
        ELSIF TG_OP OPERATOR(pg_catalog.=) 'DELETE' THEN
            INSERT INTO ${log} (relation, w${logged}) VALUES (TG_RELID, -1${old});
        ELSIF ${row_matters} THEN
            INSERT INTO ${log} (relation, w${logged}) VALUES (TG_RELID, -1${old}), (TG_RELID, 1${new});
        ELSE
            PERFORM FROM ${skips};
        END IF;
    ELSE
        -- A column was renamed. Until this function is made again, the statement is built each time.
        list := ${list}();
        IF list IS NULL THEN
            RETURN NULL;
        END IF;
        source := (SELECT refobjid FROM pg_catalog.pg_depend
                   WHERE objid OPERATOR(pg_catalog.=) pg_catalog.to_regproc(${columns:L})
                     AND classid OPERATOR(pg_catalog.=) 'pg_catalog.pg_proc'::pg_catalog.regclass
                     AND refclassid OPERATOR(pg_catalog.=) 'pg_catalog.pg_class'::pg_catalog.regclass LIMIT 1);
        -- Rows that the owner may no longer read are not logged. It recomputes if it gets the right back.
        IF TG_OP OPERATOR(pg_catalog.=) 'TRUNCATE' OR NOT pg_catalog.has_table_privilege(source, 'SELECT')
           OR pg_catalog.row_security_active(source) THEN
            INSERT INTO ${log} (w) VALUES (0);
        ELSE
            columns := pg_catalog.regexp_replace(
                pg_catalog.regexp_replace(list, '^[^,]*', ''),
                E',\\s+(?:"?x"?\\.)?(?:"(?:[^"]|"")*"|[^\\s,"]+) AS ("?c\\w+"?)', E', \\1', 'g');
            EXECUTE pg_catalog.format(
                'INSERT INTO %s (relation, w%s) SELECT $3, w%s FROM (%s) x', ${log:L}, columns,
                -- A column with a mark logs the function that is named after its number.
                (SELECT pg_catalog.string_agg(pg_catalog.format(
                            CASE WHEN m[3] IS NULL THEN ', %1$s' ELSE ', %2$s.%3$I(%1$s)' END, m[1], ${quoted_schema:L},
                            pg_catalog.concat(${function_prefix:L}, m[2])), '')
                 FROM pg_catalog.regexp_matches(columns, '((c[0-9]+)(_[0-9a-f]+)?)', 'g') m),
                (SELECT pg_catalog.string_agg(
                            pg_catalog.format('SELECT %s AS w, %s FROM %s x', w, list,
                                CASE WHEN TG_LEVEL OPERATOR(pg_catalog.=) 'ROW' THEN one ELSE many END),
                            ' UNION ALL ')
                 FROM (VALUES ('-1', '(SELECT ($1).*)', 'old_rows', 'INSERT'),
                              ('1', '(SELECT ($2).*)', 'new_rows', 'DELETE')) v (w, one, many, absent_from)
                 WHERE absent_from OPERATOR(pg_catalog.<>) TG_OP))
            USING OLD, NEW, TG_RELID;
            GET DIAGNOSTICS written = ROW_COUNT;
        END IF;
    END IF;

    -- About once in 10,000 rows, the log's size is looked at. The clock picks when, since random()
    -- would disturb a seed that the application has set.
    IF pg_catalog.int4mod(pg_catalog.date_part('microseconds', pg_catalog.clock_timestamp())::pg_catalog.int4, 9973)
       OPERATOR(pg_catalog.<) COALESCE(written, 1) THEN
        BEGIN
            EXECUTE pg_catalog.format('SELECT %s.%I()', COALESCE(owner_schema, ${quoted_schema:L}), ${cap_name:L});
        EXCEPTION WHEN OTHERS THEN
            RETURN NULL;
        END;
    END IF;
    RETURN NULL;
END
