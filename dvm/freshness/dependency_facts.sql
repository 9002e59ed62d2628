-- What the map is made from. Uses are letters: read, call, name, insert, update, update of a key, delete.
WITH own_schemas AS MATERIALIZED (
    SELECT oid FROM pg_namespace
    WHERE nspname = 'freshet' OR nspname IN (SELECT owner_schema FROM freshet.definitions)),
-- With stale statistics the server picks nested loops, which must be able to use the catalog's indexes.
relations AS NOT MATERIALIZED (
    SELECT * FROM pg_class
    WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f') AND relnamespace NOT IN (TABLE own_schemas)),
functions AS NOT MATERIALIZED (
    SELECT p.*, lanname FROM pg_proc p JOIN pg_language l ON l.oid = prolang
    WHERE p.oid >= 16384 AND pronamespace NOT IN (TABLE own_schemas)),
routines AS NOT MATERIALIZED (SELECT * FROM functions WHERE lanname NOT IN ('c', 'internal') OR prosqlbody IS NOT NULL),
-- The functions of the server and of its own extensions that run a query, or read a table, given to them.
runners AS MATERIALIZED (
    SELECT oid, proname FROM pg_proc WHERE proname IN (
        'query_to_xml', 'query_to_xml_and_xmlschema', 'table_to_xml', 'table_to_xml_and_xmlschema',
        'schema_to_xml', 'schema_to_xml_and_xmlschema', 'database_to_xml', 'database_to_xml_and_xmlschema',
        'ts_stat', 'ts_rewrite', 'crosstab', 'crosstab2', 'crosstab3', 'crosstab4', 'connectby', 'xpath_table',
        'dblink', 'dblink_open', 'dblink_send_query')),
casts AS MATERIALIZED (SELECT * FROM pg_cast WHERE castfunc IN (SELECT oid FROM routines)),
-- The types whose values may run a function: in a cast, or in a domain's check or default.
types AS MATERIALIZED (
    SELECT t.oid, t.typname FROM pg_type e JOIN pg_type t ON t.oid IN (e.oid, e.typarray)
    WHERE e.oid >= 16384
      AND (e.typtype = 'd' OR e.oid IN (SELECT unnest(ARRAY[castsource, casttarget]) FROM casts))),
triggers AS MATERIALIZED (
    SELECT t.*, relname, prosrc, concat(CASE WHEN tgtype & 4 > 0 THEN 'i' END, CASE WHEN tgtype & 16 > 0 THEN 'uk' END,
                                        CASE WHEN tgtype & 40 > 0 THEN 'd' END) AS uses
    FROM pg_trigger t JOIN relations c ON c.oid = tgrelid JOIN routines f ON f.oid = tgfoid),
rules AS MATERIALIZED (
    SELECT r.tableoid, r.oid, ev_class, ev_action, relname, relkind,
           CASE WHEN relkind = 'm' THEN 'i' WHEN ev_type = '1' THEN 'riukd'
                WHEN ev_type = '2' THEN 'uk' WHEN ev_type = '3' THEN 'i' ELSE 'd' END AS uses
    FROM pg_rewrite r JOIN relations c ON c.oid = ev_class),
-- Each object that has expressions, with the uses of a name that evaluate them. Those that can hold
-- a subquery give their own relation.
holders (classid, objid, name, uses, relation) AS (
    SELECT tableoid, oid, relname, uses, ev_class FROM rules
    UNION ALL SELECT p.tableoid, p.oid, relname,
                     CASE polcmd WHEN 'a' THEN 'i' WHEN 'w' THEN 'ruk' WHEN 'd' THEN 'd' ELSE 'riukd' END, polrelid
              FROM pg_policy p JOIN relations c ON c.oid = polrelid
    UNION ALL SELECT 'pg_trigger'::regclass, oid, relname, uses, NULL FROM triggers
    UNION ALL SELECT a.tableoid, a.oid, relname, 'iuk', NULL FROM pg_attrdef a JOIN relations c ON c.oid = adrelid
    UNION ALL SELECT k.tableoid, k.oid, relname, 'iuk', NULL
              FROM pg_constraint k JOIN relations c ON c.oid = conrelid WHERE contype = 'c'
    UNION ALL SELECT k.tableoid, k.oid, typname, 'n', NULL FROM pg_constraint k JOIN types t ON t.oid = contypid
    UNION ALL SELECT 'pg_type'::regclass, oid, typname, 'n', NULL FROM types
    UNION ALL SELECT 'pg_cast'::regclass, k.oid, typname, 'n', NULL
              FROM casts k JOIN types t ON t.oid IN (castsource, casttarget)
    UNION ALL SELECT 'pg_class'::regclass, oid, relname, 'riuk', NULL FROM relations
    UNION ALL SELECT tableoid, oid, oprname, 'n', NULL FROM pg_operator WHERE oprcode IN (SELECT oid FROM routines)
    UNION ALL SELECT 'pg_proc'::regclass, oid, proname, 'c', NULL FROM functions),
targets (refclassid, refobjid, name, use) AS (
    SELECT 'pg_class'::regclass, oid, relname, 'r' FROM relations
    UNION ALL SELECT 'pg_proc'::regclass, oid, proname, 'c' FROM functions
    UNION ALL SELECT o.tableoid, o.oid, proname, 'c' FROM pg_operator o JOIN routines f ON f.oid = oprcode
    UNION ALL SELECT 'pg_type'::regclass, oid, typname, 'n' FROM types),
sources AS MATERIALIZED (
    SELECT c.oid, c.relname, p.stream_table, source,
           CASE CASE WHEN d.capture = 'proxy' THEN freshet.capture_method(p, source) END
           WHEN 'proxy' THEN 'keyed' WHEN 'comparison' THEN 'compared' ELSE 'logged' END AS kind
    FROM freshet.programs p JOIN freshet.definitions d USING (owner, owner_schema, prefix),
         unnest(p.sources) s (source), unnest(freshet.descendants(ARRAY[source])) member
    JOIN pg_class c ON c.oid = member
    WHERE p.tracked AND p.cluster_id = freshet.cluster_id()),
keys AS MATERIALIZED (
    SELECT DISTINCT relname, ARRAY(SELECT attname FROM pg_attribute
                                   WHERE attrelid = source AND attnum = ANY (indkey[0:indnkeyatts - 1])
                                   ORDER BY attnum) AS columns
    FROM sources JOIN pg_index ON indrelid = source AND indisprimary WHERE kind = 'keyed'),
-- A statement could mean any table of the name. RETURNING must change nothing on each of them.
namesakes AS MATERIALIZED (SELECT * FROM relations WHERE relname IN (SELECT relname FROM keys))
SELECT * FROM (
    SELECT 'source' AS kind, relname::text AS name, kind AS uses,
           stream_table::text AS other, '' AS other_uses
    FROM sources
    UNION
    SELECT 'key', relname, n::text, name, '' FROM keys k, unnest(columns) WITH ORDINALITY c (name, n)
    WHERE has_schema_privilege('public', 'freshet', 'USAGE')
      AND (SELECT count(*) = 3 FROM unnest(ARRAY['touch(oid, record, integer)', 'logs_keys(integer)',
                                                 'statement_id(integer)']) routine
           WHERE has_function_privilege('public', to_regprocedure('freshet.' || routine), 'EXECUTE'))
      AND (SELECT count(*) FROM keys WHERE relname = k.relname) = 1 AND NOT EXISTS (
        SELECT FROM namesakes c, unnest(freshet.descendants(ARRAY[c.oid])) member
        JOIN pg_class m ON m.oid = member
        WHERE c.relname = k.relname AND (m.relkind IN ('v', 'f') OR c.relrowsecurity OR c.relhasrules))
    UNION
    SELECT 'moving key', relname, '', '', '' FROM namesakes c, freshet.descendants(ARRAY[c.oid]) descendants
    WHERE EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY (descendants) AND tgtype & 19 = 19)
       OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '')
    UNION
    SELECT 'blind', relname, '', login.rolname, '' FROM namesakes c, pg_roles r, pg_roles login
    WHERE r.oid >= 16384 AND NOT has_table_privilege(r.oid, c.oid, 'SELECT')
      AND (has_any_column_privilege(r.oid, c.oid, 'INSERT, UPDATE')
           OR has_table_privilege(r.oid, c.oid, 'DELETE'))
      AND login.rolcanlogin AND pg_has_role(login.oid, r.oid, 'MEMBER')
    UNION
    SELECT 'routes', p.relname, 'riukd', c.relname, ''
    FROM pg_inherits JOIN relations p ON p.oid = inhparent JOIN relations c ON c.oid = inhrelid
    UNION
    SELECT 'leads', h.name, h.uses, t.name, t.use
    FROM holders h JOIN pg_depend USING (classid, objid) JOIN targets t USING (refclassid, refobjid)
    WHERE t.use <> 'r' OR refobjid <> h.relation
    UNION
    SELECT 'leads', r.relname, 'iukd', o.relname, 'ikd'
    FROM rules r JOIN pg_depend ON (classid, objid, refclassid) = (r.tableoid, r.oid, 'pg_class'::regclass)
    JOIN relations o ON o.oid = refobjid WHERE o.oid <> ev_class AND 'm' NOT IN (r.relkind, o.relkind)
    UNION
    -- The server records no dependency on its own functions.
    SELECT 'leads', relname, uses, 'query_to_xml', 'c' FROM rules
    WHERE ev_action::text ~ (SELECT format(':funcid (%s) ', string_agg(oid::text, '|')) FROM runners)
    UNION
    SELECT 'leads', relname, uses, substring(argument FROM '[^.]*$'), 'r'
    FROM triggers, string_to_table(encode(tgargs, 'escape'), E'\\000') argument WHERE prosrc ~* 'execute'
    UNION
    -- A function of a row can be written like one of its columns.
    SELECT 'leads', proname, 'n', proname, 'c' FROM routines
    WHERE pronargs - pronargdefaults <= 1 AND proargtypes[0] IN (SELECT reltype FROM relations)
    UNION
    -- A fast-path call gives only the function's OID.
    SELECT 'leads', oid::text, 'c', proname, 'c' FROM (SELECT oid, proname FROM routines UNION TABLE runners) f
    UNION
    SELECT 'leads', c.relname, 'iuk', p.relname, 'r'
    FROM pg_constraint JOIN relations p ON p.oid = confrelid JOIN relations c ON c.oid = conrelid
    WHERE p.oid IN (SELECT stream_table FROM freshet.definitions)
    UNION
    SELECT e.* FROM pg_constraint JOIN relations p ON p.oid = confrelid JOIN relations c ON c.oid = conrelid,
    LATERAL (SELECT 'leads', p.relname::text, 'd', c.relname::text,
                    CASE confdeltype WHEN 'c' THEN 'd' ELSE 'k' END
             WHERE confdeltype IN ('c', 'n', 'd')
             UNION ALL
             SELECT 'leads', p.relname,
                    CASE WHEN p.relhassubclass
                              OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = p.oid AND tgtype & 19 = 19)
                              OR EXISTS (SELECT FROM pg_attribute
                                         WHERE attrelid = p.oid AND attgenerated <> ''
                                           AND attnum = ANY (confkey))
                         THEN 'uk' ELSE 'k' END, c.relname, 'k'
             WHERE confupdtype IN ('c', 'n', 'd')
             UNION ALL
             SELECT 'referenced', p.relname, '', attname, '' FROM pg_attribute
             WHERE attrelid = p.oid AND attnum = ANY (confkey) AND confupdtype IN ('c', 'n', 'd')) e
    UNION ALL
    SELECT 'body', proname, '', 'EXECUTE', '' FROM runners
    UNION ALL
    -- In another language, SQL is hidden in strings, whose quotes the lexer does not know.
    SELECT 'body', proname, CASE provolatile WHEN 'v' THEN 'volatile' ELSE '' END,
           CASE WHEN lanname NOT IN ('sql', 'plpgsql')
                THEN 'EXECUTE ' || translate(prosrc, '''"`$/-', '      ')
                WHEN prosqlbody IS NULL THEN prosrc
                -- Printing a parsed body locks its tables. While one is locked, the body may do anything to any.
                ELSE coalesce(freshet.try_read('SELECT pg_get_function_sqlbody($1)', f.oid),
                              (SELECT concat('EXECUTE x', string_agg(format('; TABLE %I', relname), ''))
                               FROM pg_depend JOIN pg_class c ON (c.tableoid, c.oid) = (refclassid, refobjid)
                               WHERE (classid, objid) = ('pg_proc'::regclass, f.oid))) END, ''
    FROM routines f
) facts ORDER BY kind, name, length(uses), uses, other
