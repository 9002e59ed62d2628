-- Starts each inventory query: the views that the query reads at any depth, and what they name.
-- pg_depend leaves out built-in objects, so the stored parse trees are searched instead.
WITH RECURSIVE reached(relation, through_view) AS (
    SELECT ${view:L}::regclass::oid, false
    UNION
    SELECT m[1]::oid, relation <> ${view:L}::regclass
    FROM reached JOIN pg_class c ON c.oid = relation AND c.relkind = 'v'
    JOIN pg_rewrite ON ev_class = relation AND ev_type = '1',
    regexp_matches(ev_action, ':relid (\d+)', 'g') m
    WHERE m[1]::oid <> relation),
-- Freshet's own writes do not pass the proxy, so a stream table gets triggers wherever it can.
relations AS MATERIALIZED (
    SELECT c.oid, relkind, EXISTS (SELECT FROM pg_class m WHERE m.oid = ANY (members) AND m.relkind = 'f')
               AS is_foreign,
           relkind = 'p' AND NOT relispartition
           OR NOT EXISTS (SELECT FROM pg_inherits WHERE c.oid IN (inhrelid, inhparent)) AS is_root,
           ${capture:L} = 'proxy' AND relkind IN ('r', 'p') AND NOT (
               has_table_privilege(c.oid, 'TRIGGER')
               AND c.oid IN (SELECT stream_table FROM freshet.definitions)) AS by_proxy
    FROM pg_class c, freshet.members(ARRAY[c.oid]) members WHERE c.oid IN (SELECT relation FROM reached)),
shadows AS (SELECT * FROM relations WHERE relkind = 'm' OR is_foreign OR by_proxy),
trees AS MATERIALIZED (
    SELECT ev_class AS view, ev_action::text AS tree
    FROM pg_rewrite JOIN pg_class c ON c.oid = ev_class AND c.relkind = 'v'
    WHERE ev_type = '1' AND ev_class IN (SELECT relation FROM reached)),
named AS MATERIALIZED (
    SELECT DISTINCT view, m[1] AS field, id::oid
    FROM trees,
         regexp_matches(tree, ':(funcid|aggfnoid|winfnoid|opno|opnos|eqop|sortop|vartype|consttype'
                              '|resulttype|funcresulttype|row_typeid|inputcollid|varcollid)'
                              ' (?:\(o )?(\d[\d ]*)', 'g') m,
         regexp_split_to_table(btrim(m[2]), ' ') id),
-- A function is called by the query itself, by an aggregate, or by the body of another. A body that
-- is kept as text may call any function whose name it has.
routines(view, id, caller) AS (
    SELECT view, coalesce(o.oprcode, id), 'query'
    FROM named LEFT JOIN pg_operator o ON o.oid = id AND field LIKE 'opno%'
    WHERE field IN ('funcid', 'aggfnoid', 'winfnoid', 'opno', 'opnos')
    UNION
    SELECT view, callee, CASE WHEN guessed OR caller = 'text' THEN 'text'
                              WHEN prokind = 'a' THEN 'aggregate' ELSE 'body' END
    FROM routines JOIN pg_proc p ON p.oid = id, LATERAL (
        SELECT coalesce(o.oprcode, refobjid) AS callee, false AS guessed
        FROM pg_depend LEFT JOIN pg_operator o ON o.oid = refobjid AND refclassid = o.tableoid
        WHERE classid = 'pg_proc'::regclass AND objid = id AND refobjid <> prosupport
          AND refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
        UNION ALL
        SELECT unnest(ARRAY[aggtransfn, aggfinalfn, aggmtransfn, aggminvtransfn, aggmfinalfn]), false
        FROM pg_aggregate WHERE aggfnoid = id AND id >= 16384
        UNION ALL
        SELECT q.oid, true FROM regexp_matches(p.prosrc, '(\w+)"?\s*\(', 'g') m
        JOIN pg_proc q ON q.proname IN (m[1]::name, lower(m[1])::name) AND q.oid >= 16384
        WHERE p.oid >= 16384) c),
types(id) AS (
    SELECT id FROM named WHERE field LIKE '%type%' AND id >= 16384
    UNION
    SELECT part FROM types JOIN pg_type t ON t.oid = id, LATERAL (
        VALUES (t.typelem), (t.typbasetype)
        UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
        UNION ALL SELECT rngsubtype FROM pg_range WHERE id IN (rngtypid, rngmultitypid)) p (part)
    WHERE part >= 16384)
