-- Rows of a kind and a value. An obstacle is a reason why the answer can change with no trace in a log.
, calls AS (
    SELECT p.*, caller, n.nspname, p.oid < 16384 AS builtin,
           CASE WHEN view <> ${view:L}::regclass THEN ', through view ' || view::regclass ELSE '' END
               AS place,
           p.oid < 16384 AND (proname IN ('now', 'transaction_timestamp', 'statement_timestamp')
                              OR proname = 'age' AND pronargs = 1 AND prorettype = 'interval'::regtype)
               AS is_clock
    FROM routines JOIN pg_proc p ON p.oid = id JOIN pg_namespace n ON n.oid = pronamespace),
tables AS (
    SELECT c.oid::regclass AS name, c.*, bool_or(through_view) OVER (PARTITION BY c.oid) AS through_view,
           member::regclass, c.oid IN (SELECT oid FROM shadows) AS is_shadowed
    FROM reached JOIN pg_class c ON c.oid = relation AND relkind <> 'v',
         unnest(freshet.members(ARRAY[c.oid])) member),
settings AS (
    SELECT split_part(setting, '=', 1) AS name, substr(setting, strpos(setting, '=') + 1) AS value
    FROM pg_proc, unnest(proconfig) setting WHERE oid = ${entry:L}::regproc)
SELECT DISTINCT 'obstacle' AS kind, format('It calls %s(), which %s%s.', proname,
           CASE WHEN provolatile = 'v' THEN 'is volatile'
                WHEN builtin THEN 'depends on the database or the session'
                ELSE 'is not immutable and may read tables' END, place) AS value
FROM calls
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
UNION
SELECT 'obstacle', reason FROM trees, LATERAL (VALUES
    (tree ~ '\{TABLESAMPLECLAUSE ', 'It uses TABLESAMPLE.'),
    (tree ~ '\{SQLVALUEFUNCTION :op (9|1\d) ',
     'It uses CURRENT_USER, CURRENT_SCHEMA or another value of the session.'),
    (tree ~ '\{COERCEVIAIO ' AND pg_get_viewdef(view)
         ~* '\(''\s*(now|today|tomorrow|yesterday)[^'']*''::[a-z ]+\)::(date|time)',
     'It reads the clock by casting text. Write now() or current_date instead.')) r (applies, reason)
WHERE applies
UNION
SELECT 'obstacle', format('It uses type %s, whose text is looked up in the catalog.', id::regtype)
FROM named JOIN pg_type t ON t.oid = id
WHERE field IN ('vartype', 'resulttype', 'funcresulttype') AND id < 16384
  AND typname ~ '^_?(reg(class|proc|oper|role|namespace|collation)|aclitem)'
  AND EXISTS (SELECT FROM trees WHERE tree ~ '\{COERCEVIAIO ' UNION ALL
              SELECT FROM calls WHERE provolatile = 's')
UNION
SELECT 'obstacle', format('It reads %s, %s.', name, reason) FROM tables, LATERAL (SELECT CASE
    WHEN relkind = 'S' THEN 'a sequence, whose changes cannot be captured'
    WHEN oid < 16384 THEN 'a system catalog, whose changes cannot be captured'
    WHEN relnamespace = 'freshet'::regnamespace THEN 'a table of Freshet''s own'
    WHEN row_security_active(oid) OR relrowsecurity AND through_view
        THEN 'whose row-level security a change log would bypass'
    WHEN EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = member)
         AND NOT pg_has_role(relowner, 'USAGE') AND NOT is_shadowed
        THEN 'which a subscription writes, and only its owner can capture that' END) r (reason)
WHERE reason IS NOT NULL
UNION
SELECT 'obstacle', format('It calls %s(), which reads %s%s.', proname, refobjid::regclass, place)
FROM calls
JOIN pg_depend ON (classid, objid, refclassid) = ('pg_proc'::regclass, calls.oid, 'pg_class'::regclass)
JOIN pg_class c ON c.oid = refobjid AND c.relkind <> 'c'
WHERE caller <> 'text'
UNION
SELECT 'recursion', '' FROM trees WHERE tree ~ ':hasRecursive true'
UNION
SELECT 'shielding view', '' FROM tables
WHERE through_view AND (relrowsecurity OR NOT has_table_privilege(oid, 'SELECT'))
UNION
SELECT 'privilege', format('%s ON %s', wanted, target)
FROM tables, LATERAL (VALUES ('SELECT', name), ('TRIGGER', member)) p (wanted, target)
WHERE NOT has_table_privilege(target, wanted) AND NOT (is_shadowed AND wanted = 'TRIGGER')
UNION
SELECT 'foreign', '' FROM shadows WHERE is_foreign
UNION
SELECT 'clock', '' FROM calls WHERE is_clock
UNION
SELECT 'clock', '' FROM trees WHERE tree ~ '\{SQLVALUEFUNCTION :op \d '
UNION
SELECT CASE WHEN proretset THEN 'set function' ELSE 'aggregate' END, nspname || '.' || proname
FROM calls WHERE caller = 'query' AND (proretset OR prokind = 'a')
UNION
SELECT 'routine', oid::text FROM calls WHERE NOT builtin
UNION
SELECT 'type', id::text FROM types
UNION
SELECT 'inexact text', '' FROM named JOIN pg_collation c ON c.oid = id
WHERE field LIKE '%collid' AND NOT collisdeterministic
UNION
SELECT 'float sum', '' FROM calls
WHERE prokind = 'a' AND proname NOT IN ('min', 'max') AND proargtypes[0] IN ('float4'::regtype, 'float8'::regtype)
UNION
SELECT 'risk', CASE WHEN lanname IN ('c', 'internal') THEN 'library' ELSE 'function' END
FROM calls JOIN pg_language l ON l.oid = prolang WHERE NOT builtin AND prokind <> 'a'
UNION
SELECT 'risk', 'replica' FROM tables t JOIN pg_class m ON m.oid = member
WHERE NOT is_shadowed AND NOT pg_has_role(m.relowner, 'USAGE')
UNION
SELECT 'risk', 'time zone' FROM named
WHERE field LIKE '%type' AND id = 'timestamptz'::regtype
  AND EXISTS (SELECT FROM calls WHERE provolatile = 's' AND NOT is_clock OR proname = 'timezone'
              UNION ALL SELECT FROM trees WHERE tree ~ '\{COERCEVIAIO ')
UNION
SELECT 'risk', 'collation' FROM named JOIN pg_collation c ON c.oid = id
WHERE field = 'inputcollid' AND collname NOT IN ('C', 'POSIX', 'ucs_basic')
UNION
SELECT 'money', value FROM settings WHERE name = 'lc_monetary'
UNION
-- IS DISTINCT FROM, NULLIF, IN and USING name no schema for their operator. The body of a function
-- looks up its names when it runs, so then the creator's path is needed too.
SELECT 'path', concat_ws(', ', 'pg_catalog',
    (SELECT string_agg(DISTINCT oprnamespace::regnamespace::text, ', ')
     FROM named JOIN pg_operator o ON o.oid = id
     WHERE field IN ('opno', 'opnos', 'eqop', 'sortop') AND id >= 16384),
    (SELECT string_agg(quote_ident(coalesce(replace(m[1], '""', '"'), lower(m[2]))), ', ' ORDER BY place)
     FROM settings, regexp_matches(value, '"((?:[^"]|"")*)"|([^\s,]+)', 'g') WITH ORDINALITY r (m, place)
     WHERE name = 'search_path' AND coalesce(m[1], m[2]) NOT IN ('', 'pg_temp')
       AND EXISTS (SELECT FROM calls WHERE NOT builtin AND prosqlbody IS NULL
                     AND prolang NOT IN (SELECT oid FROM pg_language WHERE lanname IN ('c', 'internal')))),
    'pg_temp')
ORDER BY 1, 2
