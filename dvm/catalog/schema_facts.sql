-- What the compiler must know of a query: rows of a kind and a value, in no order and with duplicates. An obstacle is a
-- reason why the answer can change with no trace in a log. See dvm/sql/inventory.h. The work is split into many
-- statements, since the server needs megabytes to plan and run them as one.

CREATE TYPE freshet.call AS (oid oid, proname name, prokind "char", provolatile "char", proretset boolean,
                             proargtypes oidvector, proconfig text[], caller text, nspname name, builtin boolean,
                             place text, is_clock boolean, body text);
-- A table that is read, once for each `member`: itself, and its partitions or children.
CREATE TYPE freshet.read_table AS (name regclass, oid oid, relkind "char", relnamespace oid, relowner oid,
                                   relrowsecurity boolean, through_view boolean, member regclass, is_compared boolean);
CREATE TYPE freshet.setting AS (name text, value text);

-- `entry` is the table's <prefix>$refresh, which holds its settings.
CREATE FUNCTION freshet.facts(query regclass, entry regproc, capture text, immediate boolean)
RETURNS TABLE (kind text, value text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    reached freshet.reached_relation[] := ARRAY(SELECT r FROM freshet.reached_relations(query, capture) r);
    relations oid[] := ARRAY(SELECT relation FROM unnest(reached));
    trees freshet.tree[] := ARRAY(
        SELECT (ev_class, ev_action::text)::freshet.tree
        FROM pg_rewrite JOIN pg_class c ON c.oid = ev_class AND c.relkind = 'v'
        WHERE ev_type = '1' AND ev_class = ANY (relations)
        UNION ALL
        SELECT (query, adbin::text)::freshet.tree
        FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
        WHERE adrelid = ANY (relations) AND attgenerated = 'v');
    items freshet.item[] := ARRAY(SELECT i FROM freshet.evaluated_items(trees) i);
    named freshet.item[] := ARRAY(SELECT i FROM unnest(items) i WHERE caller = 'query' AND field <> 'tree');
    types oid[] := ARRAY(SELECT DISTINCT id FROM unnest(items) WHERE field = 'type');
    calls freshet.call[] := ARRAY(SELECT ROW(c.*)::freshet.call FROM (
        SELECT p.oid, proname, prokind, provolatile, proretset, proargtypes, proconfig, caller, n.nspname,
               p.oid < 16384 AS builtin,
               concat(', in a ' || CASE caller WHEN 'default' THEN 'default argument'
                                               WHEN 'check' THEN 'domain''s check' WHEN 'cast' THEN 'cast to json' END,
                      ', through view ' || nullif(view, query::oid)::regclass) AS place,
               p.oid < 16384 AND caller = 'query'
               AND (proname IN ('now', 'transaction_timestamp', 'statement_timestamp')
                    OR proname = 'age' AND pronargs = 1 AND prorettype = 'interval'::regtype) AS is_clock,
               CASE WHEN p.oid >= 16384 AND lanname NOT IN ('c', 'internal') THEN prosrc END AS body
        FROM unnest(items) JOIN pg_proc p ON p.oid = id JOIN pg_namespace n ON n.oid = pronamespace
        JOIN pg_language l ON l.oid = prolang WHERE field = 'routine') c);
    tables freshet.read_table[] := ARRAY(SELECT ROW(t.*)::freshet.read_table FROM (
        SELECT c.oid::regclass AS name, c.oid, relkind, relnamespace, relowner, relrowsecurity,
               bool_or(through_view) OVER (PARTITION BY c.oid) AS through_view,
               member::regclass, is_compared
        FROM unnest(reached) JOIN pg_class c ON c.oid = relation AND relkind <> 'v',
             unnest(freshet.descendants(ARRAY[c.oid])) member) t);
    settings freshet.setting[] := ARRAY(SELECT (freshet.setting_name(s), freshet.setting_value(s))::freshet.setting
                                        FROM pg_proc, unnest(proconfig) s WHERE oid = entry);
BEGIN
    RETURN QUERY
    SELECT 'obstacle', format('It calls %s(), which %s%s.', proname,
               CASE WHEN provolatile = 'v' THEN 'is volatile'
                    WHEN builtin AND proname ~ '^(now|age|(transaction|statement)_timestamp)$' THEN 'reads the clock'
                    WHEN builtin THEN 'depends on the database or the session'
                    ELSE 'is not immutable and may read tables' END, place)
    FROM unnest(calls)
    -- People wrap a stable function in an immutable one to say that, for them, it is.
    WHERE provolatile <> 'i' AND NOT is_clock AND caller <> 'text'
      AND (provolatile, caller) <> ('s', 'body') AND NOT (
        -- These are stable only because of settings that a refresh pins, or of their arguments' types.
        builtin AND provolatile = 's' AND (
            proname ~ '^(date|timestamp|timestamptz|interval)_(eq|ne|lt|le|gt|ge|cmp|pl|mi)_'
            OR proname ~ '^jsonb?_(build_|agg|object_agg|populate_record|to_record|to_tsvector|path_.*_tz)'
            OR proname ~ '^(plain|phrase|websearch_)?to_ts(vector|query)$'
            OR proname IN ('date', 'time', 'timestamp', 'timestamptz', 'date_trunc', 'date_part', 'extract',
                           'date_add', 'date_subtract', 'generate_series', 'overlaps', 'make_timestamptz',
                           'to_char', 'to_date', 'to_number', 'to_timestamp', 'money', 'numeric', 'concat',
                           'concat_ws', 'format', 'quote_literal', 'quote_nullable', 'anytextcat',
                           'textanycat', 'array_to_string', 'array_to_json', 'row_to_json', 'to_json',
                           'to_jsonb', 'ts_headline', 'ts_match_tt', 'ts_match_tq', 'convert', 'convert_from',
                           'convert_to', 'length', 'xml', 'xml_is_well_formed', 'enum_first', 'enum_last',
                           'enum_range', 'pg_typeof')
               AND 'timetz'::regtype <> ALL (proargtypes)
            OR proname = 'timetz' AND proargtypes[0] = 'timestamptz'::regtype))
    UNION ALL
    SELECT 'obstacle', reason FROM unnest(trees), LATERAL (VALUES
        (tree ~ '\{TABLESAMPLECLAUSE ', 'It uses TABLESAMPLE.'),
        (tree ~ '\{SQLVALUEFUNCTION :op (9|1\d) ',
         'It uses CURRENT_USER, CURRENT_SCHEMA or another value of the session.'),
        (tree ~ '\{COERCEVIAIO ' AND pg_get_viewdef(view)
             ~* '\(''\s*(now|today|tomorrow|yesterday)[^'']*''::[a-z ]+\)::(date|time)',
         'It reads the clock by casting text. Write now() or current_date instead.')) r (applies, reason)
    WHERE applies
    UNION ALL
    SELECT 'obstacle', 'A default argument or a domain''s check uses the clock or a value of the session.'
    FROM unnest(items) WHERE caller IN ('default', 'check')
      AND tree ~ '\{SQLVALUEFUNCTION |\{COERCEVIAIO :arg \{CONST [^}]*\} :resulttype (1082|1083|1114|1184|1266) '
    UNION ALL
    SELECT 'obstacle', format('It uses type %s, whose text is looked up in the catalog.', id::regtype)
    FROM unnest(named) JOIN pg_type t ON t.oid = id
    WHERE field IN ('vartype', 'resulttype', 'funcresulttype') AND id < 16384
      AND typname ~ '^_?(reg(class|proc|oper|role|namespace|collation)|aclitem)'
      AND EXISTS (SELECT FROM unnest(trees) WHERE tree ~ '\{COERCEVIAIO ' UNION ALL
                  SELECT FROM unnest(calls) WHERE provolatile = 's');

    RETURN QUERY
    SELECT 'obstacle', format('It reads %s, %s.', name, reason) FROM unnest(tables), LATERAL (SELECT CASE
        WHEN relkind = 'S' THEN 'a sequence, whose changes cannot be captured'
        WHEN oid < 16384 THEN 'a system catalog, whose changes cannot be captured'
        WHEN relnamespace = 'freshet'::regnamespace THEN 'a table of Freshet''s own'
        WHEN row_security_active(oid) OR relrowsecurity AND through_view
            THEN 'whose row-level security a change log would bypass'
        WHEN EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = member)
             AND NOT pg_has_role(relowner, 'USAGE') AND NOT is_compared
            THEN 'which a subscription writes, and only its owner can capture that' END) r (reason)
    WHERE reason IS NOT NULL
    UNION ALL
    SELECT 'obstacle', format('It calls %s(), which reads %s%s.', proname, refobjid::regclass, place)
    FROM unnest(calls) calls
    JOIN pg_depend ON (classid, objid, refclassid) = ('pg_proc'::regclass, calls.oid, 'pg_class'::regclass)
    JOIN pg_class c ON c.oid = refobjid AND c.relkind <> 'c'
    WHERE caller <> 'text';

    RETURN QUERY
    SELECT 'recursion', '' FROM unnest(trees) WHERE tree ~ ':hasRecursive true'
    UNION ALL
    SELECT 'shielding view', '' FROM unnest(tables)
    WHERE through_view AND (relrowsecurity OR NOT has_table_privilege(oid, 'SELECT'))
    UNION ALL
    SELECT 'privilege', format('%s ON %s', wanted, target)
    FROM unnest(tables), LATERAL (VALUES ('SELECT', name), ('TRIGGER', member)) p (wanted, target)
    WHERE NOT has_table_privilege(target, wanted) AND NOT (is_compared AND wanted = 'TRIGGER')
      AND (target = name OR oid NOT IN (
          SELECT c.oid FROM unnest(reached) JOIN pg_class c ON c.oid = relation WHERE relkind = 'p' AND NOT immediate
             AND freshet.captures_partitions(c.oid, ARRAY(SELECT view FROM unnest(trees)))))
    UNION ALL
    SELECT 'foreign', '' FROM unnest(reached) WHERE is_foreign
    UNION ALL
    SELECT 'clock', '' FROM unnest(calls) WHERE is_clock
    UNION ALL
    SELECT 'clock', '' FROM unnest(trees) WHERE tree ~ '\{SQLVALUEFUNCTION :op \d '
    UNION ALL
    SELECT CASE WHEN proretset THEN 'set function' ELSE 'aggregate' END, nspname || '.' || proname
    FROM unnest(calls) WHERE caller = 'query' AND (proretset OR prokind = 'a')
    UNION ALL
    SELECT 'routine', oid::text FROM unnest(calls) WHERE NOT builtin;

    RETURN QUERY
    SELECT 'type', id::text FROM unnest(types) id
    UNION ALL
    SELECT 'inexact text', '' FROM unnest(named) JOIN pg_collation c ON c.oid = id
    WHERE field LIKE '%collid' AND NOT collisdeterministic
    UNION ALL
    SELECT 'collation', id::text FROM unnest(items) JOIN pg_collation c ON c.oid = id
    WHERE field LIKE '%collid' AND collname NOT IN ('default', 'C', 'POSIX')
    UNION ALL
    SELECT 'text search', '' FROM unnest(calls)
    WHERE ARRAY['regconfig'::regtype, 'regdictionary'::regtype]::oid[] && proargtypes::oid[]
       OR concat(proname, ' ', body) ~* 'to_ts(vector|query)|ts_(headline|lexize|debug|match_t[tq])|unaccent|@@'
    UNION ALL
    SELECT 'text search', '' FROM unnest(items)
    WHERE field ~ '.type' AND id IN ('regconfig'::regtype, 'regdictionary'::regtype)
    UNION ALL
    SELECT 'row type', '' FROM unnest(calls)
    WHERE proname = 'pg_typeof' OR body IS NOT NULL AND EXISTS (
        SELECT FROM pg_type a, pg_type t WHERE a.oid = ANY (proargtypes) AND t.oid IN (a.oid, a.typelem, a.typbasetype)
           AND t.typtype IN ('c', 'p'));

    RETURN QUERY
    -- The types that the server reads from text, and those of its own that the query names, with all their parts.
    WITH RECURSIVE parsed AS (
        SELECT m[1]::oid AS id
        FROM unnest(trees), regexp_matches(tree, ':resulttype (\d+) :resultcollid \d+ :coerceformat', 'g') m
        UNION
        SELECT m[1]::oid FROM unnest(trees), regexp_matches(tree, ':(?:vartype|funcresulttype|typid) (\d+)', 'g') m
        WHERE tree ~ '\{(JSONEXPR|TABLEFUNC) '
           OR EXISTS (SELECT FROM unnest(calls) WHERE builtin AND proname ~ '^jsonb?_(populate|to)_record')),
    parts(id, part) AS (
        SELECT id, id FROM unnest(ARRAY(TABLE parsed UNION SELECT unnest(types))) id
        UNION
        SELECT id, freshet.type_parts(part) FROM parts),
    dated AS (SELECT id FROM parts WHERE part = ANY ('{date,time,timetz,timestamp,timestamptz}'::regtype[]))
    SELECT 'date text', '' FROM dated JOIN parsed USING (id)
    UNION ALL
    SELECT 'date type', nspname || '.' || typname
    FROM dated JOIN pg_type t ON t.oid = id JOIN pg_namespace n ON n.oid = typnamespace WHERE id >= 16384
    UNION ALL
    -- Stages are read under the defaults of these, which would then also hold for what the query reads as it runs.
    SELECT 'own parsing', format('it depends on %s = %s', name, value) FROM unnest(settings) JOIN (VALUES
        ('array_nulls', 'off', 'null'), ('standard_conforming_strings', 'off', '\\'),
        ('transform_null_equals', 'on', '=\s*null\M|\mnull\s*=')) s (name, value, pattern) USING (name, value)
    WHERE EXISTS (SELECT FROM unnest(calls) WHERE body ~* pattern)
       OR name = 'array_nulls' AND EXISTS (SELECT FROM parsed JOIN parts USING (id) JOIN pg_type t ON t.oid = part
                                           WHERE typcategory = 'A');

    RETURN QUERY
    SELECT 'float sum', '' FROM unnest(calls)
    WHERE prokind = 'a' AND proname NOT IN ('min', 'max') AND proargtypes[0] IN ('float4'::regtype, 'float8'::regtype)
    UNION ALL
    SELECT 'risk', CASE WHEN body IS NULL THEN 'library' ELSE 'function' END
    FROM unnest(calls) WHERE NOT builtin AND prokind <> 'a'
    UNION ALL
    SELECT 'risk', 'replica'
    FROM unnest(tables) t JOIN pg_class m ON m.oid = CASE t.relkind WHEN 'p' THEN t.oid ELSE member END
    WHERE NOT is_compared AND NOT pg_has_role(m.relowner, 'USAGE')
    UNION ALL
    SELECT 'risk', 'time zone' FROM unnest(named)
    WHERE field LIKE '%type' AND id = 'timestamptz'::regtype
      AND EXISTS (SELECT FROM unnest(calls) WHERE provolatile = 's' AND NOT is_clock OR proname = 'timezone'
                  UNION ALL SELECT FROM unnest(trees) WHERE tree ~ '\{COERCEVIAIO ')
    UNION ALL
    SELECT 'risk', 'collation' FROM unnest(named) JOIN pg_collation c ON c.oid = id
    WHERE field = 'inputcollid' AND collname NOT IN ('C', 'POSIX', 'ucs_basic');

    RETURN QUERY
    SELECT 'disabled passes', current_setting('freshet.disabled_passes', true)
    UNION ALL
    SELECT 'money', value FROM unnest(settings) WHERE name = 'lc_monetary'
    UNION ALL
    -- IS DISTINCT FROM, NULLIF, IN and USING name no schema for their operator. What looks up or prints names
    -- as it runs needs the creator's path too, and current_schema needs nothing to come before that.
    SELECT 'path', freshet.safe_path(concat_ws(', ', CASE WHEN tells_path THEN value ELSE 'pg_catalog' END,
        (SELECT string_agg(DISTINCT oprnamespace::regnamespace::text, ', ')
         FROM unnest(named) JOIN pg_operator o ON o.oid = id
         WHERE field IN ('opno', 'opnos', 'eqop', 'sortop') AND id >= 16384),
        CASE WHEN NOT tells_path AND uses_names THEN value END))
    FROM unnest(settings), LATERAL (
        SELECT EXISTS (SELECT FROM unnest(trees) WHERE tree ~ '\{SQLVALUEFUNCTION :op 14 ')
               OR EXISTS (SELECT FROM unnest(calls) WHERE builtin AND proname ~ '^current_schemas?$') AS tells_path,
               EXISTS (SELECT FROM unnest(calls) WHERE body <> '' AND NOT freshet.has_own_path(proconfig)
                          OR builtin AND provolatile <> 'i' AND proname ~
                             '^(to_reg|has_|pg_|format_type|row_security_active|ts_stat|ts_rewrite)|_to_xml')
               OR EXISTS (SELECT FROM unnest(named) JOIN pg_type t ON t.oid = id
                          WHERE field IN ('vartype', 'resulttype', 'funcresulttype') AND id < 16384
                            AND typname ~ '^_?reg') AS uses_names) needs
    WHERE name = 'search_path';
END $$;
