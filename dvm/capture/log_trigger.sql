
-- Setting search_path would slow every write, so every name here has its schema.
DECLARE
    written pg_catalog.int8;
    portal pg_catalog.refcursor;
    chunk record;
    source pg_catalog.oid;
    list pg_catalog.text;
    inserting pg_catalog.bool;
    deleting pg_catalog.bool;
BEGIN
    -- Each expression costs a little in every transaction, so there are few on the common paths.
    -- The CASE keeps the constant in the plan.
    IF (CASE WHEN TG_LEVEL OPERATOR(pg_catalog.=) 'STATEMENT' THEN ${same}() END) IS NOT NULL THEN
        IF TG_OP OPERATOR(pg_catalog.=) 'UPDATE' THEN
            ${update}
        ELSIF TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN
            ${insert}
        ELSIF TG_OP OPERATOR(pg_catalog.=) 'DELETE' THEN
            ${delete}
        ELSE
            INSERT INTO ${log} (w) VALUES (0);
        END IF;
        RETURN NULL;
    ELSIF (CASE WHEN TG_LEVEL OPERATOR(pg_catalog.=) 'ROW' THEN ${same}() END) IS NOT NULL THEN
        IF TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN
            INSERT INTO ${log} (w${logged}) VALUES (1${new});
        ELSIF TG_OP OPERATOR(pg_catalog.=) 'UPDATE' THEN
            INSERT INTO ${log} (w${logged}) VALUES (-1${old}), (1${new});
        ELSE
            INSERT INTO ${log} (w${logged}) VALUES (-1${old});
        END IF;
        RETURN NULL;
    END IF;

    -- A column was renamed. Until this function is made again, the statement is built each time.
    list := ${list}();
    source := (SELECT refobjid FROM pg_catalog.pg_depend
               WHERE objid OPERATOR(pg_catalog.=) pg_catalog.to_regproc(${columns:L})
                 AND classid OPERATOR(pg_catalog.=) 'pg_catalog.pg_proc'::pg_catalog.regclass
                 AND refclassid OPERATOR(pg_catalog.=) 'pg_catalog.pg_class'::pg_catalog.regclass LIMIT 1);
    IF list IS NULL THEN
        RETURN NULL;
    -- Rows that the owner may no longer read are not logged. It recomputes if it gets the right back.
    ELSIF TG_OP OPERATOR(pg_catalog.=) 'TRUNCATE' OR NOT pg_catalog.has_table_privilege(source, 'SELECT')
          OR pg_catalog.row_security_active(source) THEN
        INSERT INTO ${log} (w) VALUES (0);
        RETURN NULL;
    END IF;
    inserting := TG_OP OPERATOR(pg_catalog.=) 'INSERT';
    deleting := TG_OP OPERATOR(pg_catalog.=) 'DELETE';
    EXECUTE pg_catalog.format(
        'INSERT INTO %s (w%2$s) SELECT w%2$s FROM (%s) x', ${log:L},
        pg_catalog.regexp_replace(
            pg_catalog.regexp_replace(list, '^[^,]*', ''),
            E',\\s+(?:"?x"?\\.)?(?:"(?:[^"]|"")*"|[^\\s,"]+) AS ("?c\\d+"?)', E', \\1', 'g'),
        (SELECT pg_catalog.string_agg(
                    pg_catalog.format('SELECT %s AS w, %s FROM %s x', w, list,
                        CASE WHEN TG_LEVEL OPERATOR(pg_catalog.=) 'ROW' THEN one ELSE many END),
                    ' UNION ALL ')
         FROM (VALUES ('-1', '(SELECT ($1).*)', 'old_rows', inserting),
                      ('1', '(SELECT ($2).*)', 'new_rows', deleting)) v (w, one, many, absent)
         WHERE NOT absent))
    USING OLD, NEW;
    RETURN NULL;
END
