-- What a query's answer depends on, apart from its tables' rows and its settings.

-- The functions, operators, views and tables with policies that a body of text may use, by their names.
CREATE FUNCTION freshet.named_in_body(routine oid) RETURNS TABLE (class oid, id oid) LANGUAGE plpgsql STABLE ROWS 2
SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on SET jit = off AS $$
DECLARE
    body text := (SELECT prosrc FROM pg_proc p JOIN pg_language l ON l.oid = prolang
                  WHERE p.oid = routine AND routine >= 16384 AND lanname NOT IN ('c', 'internal'));
BEGIN
    IF body <> '' THEN
        RETURN QUERY
        SELECT DISTINCT o.* FROM (
            SELECT DISTINCT name::name, m[4] IS NOT NULL AS is_called
            FROM regexp_matches(body, '(?:"([^"]+)"|([\w$]+)|([-+*/<>=~!@#%^&|`?]+))(\s*\()?', 'g') m,
                 unnest(ARRAY[coalesce(m[1], m[2], m[3]), lower(m[2])]) name) w, LATERAL (
            SELECT tableoid, oid FROM pg_proc WHERE proname = name AND is_called
            UNION ALL
            SELECT tableoid, oid FROM pg_class
            WHERE relname = name AND relpersistence <> 't' AND (relkind = 'v' OR relrowsecurity)
            UNION ALL
            SELECT tableoid, oid FROM pg_operator WHERE oprname = name OFFSET 0) o
        WHERE o.oid >= 16384;
    END IF;
END $$;

-- The types that a type is made of.
CREATE FUNCTION freshet.type_parts(type oid) RETURNS SETOF oid LANGUAGE sql STABLE ROWS 2
BEGIN ATOMIC
    SELECT part FROM pg_type t, LATERAL (
        VALUES (typelem), (typbasetype)
        UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
        UNION ALL SELECT rngsubtype FROM pg_range WHERE type IN (rngtypid, rngmultitypid)) p (part)
    WHERE t.oid = type AND part <> 0;
END;

-- The nodes of the list with which a piece of a stored parse tree starts.
CREATE FUNCTION freshet.list_nodes(tree text) RETURNS text[] LANGUAGE plpgsql IMMUTABLE
SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
DECLARE
    token text;
    depth integer := 0;
    node text := '';
    nodes text[] := '{}';
BEGIN
    FOR token IN SELECT m[1] FROM regexp_matches(tree, '\\.|[{}()]|[^{}()\\]+', 'g') m LOOP
        depth := depth + CASE WHEN token IN ('{', '(') THEN 1 WHEN token IN ('}', ')') THEN -1 ELSE 0 END;
        EXIT WHEN depth = 0;
        IF depth > 1 THEN
            node := node || token;
        ELSIF token = '}' THEN
            nodes := nodes || (node || token);
            node := '';
        END IF;
    END LOOP;
    RETURN nodes;
END $$;

-- The trees of the default arguments that the calls in a tree leave to their functions.
CREATE FUNCTION freshet.used_defaults(tree text) RETURNS SETOF text LANGUAGE plpgsql STABLE ROWS 1
SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
DECLARE
    callee record;
    rest text;
BEGIN
    FOR callee IN
        SELECT format('{FUNCEXPR :funcid %s ', oid) AS call, pronargs - pronargdefaults AS required,
               freshet.list_nodes(proargdefaults::text) AS defaults
        FROM pg_proc WHERE pronargdefaults > 0 AND oid >= 16384
           AND oid = ANY (ARRAY(SELECT m[1]::oid FROM regexp_matches(tree, ':funcid (\d+)', 'g') m))
    LOOP
        rest := tree;
        WHILE strpos(rest, callee.call) > 0 LOOP
            rest := substr(rest, strpos(rest, callee.call));
            rest := substr(rest, strpos(rest, ' :args ') + 7);
            RETURN QUERY
            SELECT node FROM unnest(callee.defaults) WITH ORDINALITY d (node, n)
            WHERE callee.required + n NOT IN (
                SELECT coalesce(substring(argument FROM '^\{NAMEDARGEXPR .* :argnumber (\d+) [^{}]*\}$')::integer + 1,
                                place)
                FROM unnest(freshet.list_nodes(rest)) WITH ORDINALITY a (argument, place));
        END LOOP;
    END LOOP;
END $$;

-- The part of a program's schema hash that covers those inputs. It runs under freshet.fingerprint()'s planner settings.
CREATE FUNCTION freshet.input_signature(p freshet.programs) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN concat(ARRAY(SELECT (xmin, ctid) FROM pg_proc WHERE oid = ANY (p.routines) ORDER BY oid),
                  p.types::regtype[], freshet.data_signature(p));
END $$;

-- All of that but the functions' definitions and the types' names.
CREATE FUNCTION freshet.data_signature(p freshet.programs) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    signature text;
BEGIN
    IF p.routines <> '{}' THEN
        signature := ARRAY(SELECT objid FROM pg_depend
                           WHERE refclassid = 'pg_proc'::regclass AND refobjid = ANY (p.routines)
                             AND classid IN ('pg_operator'::regclass, 'pg_cast'::regclass) ORDER BY 1);
    END IF;
    IF p.types <> '{}' THEN
        signature := concat(signature, ARRAY(
            SELECT (t.oid, typnotnull,
                    ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder),
                    ARRAY(SELECT (attname, atttypid, atttypmod, attcollation) FROM pg_attribute
                          WHERE attrelid = t.typrelid AND attnum > 0 ORDER BY attnum),
                    ARRAY(SELECT oid FROM pg_constraint WHERE contypid = t.oid ORDER BY 1),
                    ARRAY(SELECT oid FROM pg_cast WHERE castsource = t.oid ORDER BY 1))
            FROM pg_type t WHERE t.oid = ANY (p.types) ORDER BY t.oid));
    END IF;
    -- A new version is recorded once the user has dealt with a new library.
    IF p.collations <> '{}' THEN
        signature := concat(signature,
                            ARRAY(SELECT collversion FROM pg_collation WHERE oid = ANY (p.collations) ORDER BY oid));
    END IF;
    -- A configuration can be chosen by a row or by a function's text, so all of them count.
    IF p.searches_text THEN
        signature := concat_ws(' ', signature,
            (SELECT sum(hashint8(mapdict::bigint * 1000003 + mapcfg::bigint * 1009 + maptokentype * 31 + mapseqno))
             FROM pg_ts_config_map),
            (SELECT sum(hashtext(concat(oid, cfgname, cfgnamespace))) FROM pg_ts_config),
            (SELECT sum(hashtext(concat(oid, xmin))) FROM pg_ts_dict));
    END IF;
    RETURN signature;
END $$;
