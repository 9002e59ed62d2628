-- The search of stored parse trees behind the compiler's inventory. As functions, its parts are planned once in a
-- session, and have estimates of their own: the server sizes hash tables for those, however few rows come.

CREATE TYPE freshet.reached_relation AS (relation oid, through_view boolean, is_compared boolean, is_foreign boolean,
                                         is_root boolean, by_proxy boolean);
CREATE TYPE freshet.tree AS (view oid, tree text COLLATE "C");
CREATE TYPE freshet.item AS (view oid, caller text, field text COLLATE "C", id oid, tree text COLLATE "C");

-- The relations that a view reads at any depth, itself included, and how `capture` would follow each. One that is read
-- both directly and through another view has two rows. pg_depend leaves out built-in objects, so it is not used.
CREATE FUNCTION freshet.reached_relations(view regclass, capture text) RETURNS SETOF freshet.reached_relation
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on
SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH RECURSIVE reached(relation, through_view) AS (
        SELECT view::oid, false
        UNION
        SELECT m[1]::oid, relation <> view
        FROM reached JOIN pg_class c ON c.oid = relation AND c.relkind = 'v'
        JOIN pg_rewrite ON ev_class = relation AND ev_type = '1',
        regexp_matches(ev_action, ':relid (\d+)', 'g') m
        WHERE m[1]::oid <> relation),
    -- Freshet's own writes do not pass the proxy, so a stream table gets triggers wherever it can.
    relations AS MATERIALIZED (
        SELECT c.oid, relkind, EXISTS (SELECT FROM pg_class m WHERE m.oid = ANY (descendants) AND m.relkind = 'f')
                   AS is_foreign,
               relkind = 'p' AND NOT relispartition
               OR NOT EXISTS (SELECT FROM pg_inherits WHERE c.oid IN (inhrelid, inhparent)) AS is_root,
               capture = 'proxy' AND relkind IN ('r', 'p') AND NOT (
                   has_table_privilege(c.oid, 'TRIGGER')
                   AND c.oid IN (SELECT stream_table FROM freshet.definitions)) AS by_proxy
        FROM pg_class c, freshet.descendants(ARRAY[c.oid]) descendants
        WHERE c.oid = ANY (ARRAY(SELECT relation FROM reached)))
    SELECT relation, through_view, relkind = 'm' OR is_foreign OR by_proxy, is_foreign, is_root, by_proxy
    FROM reached JOIN relations ON oid = relation;
END $$;

-- The objects that a tree names, each with the field that names it, or with 'domain' if a value is checked by one.
CREATE FUNCTION freshet.named_in_tree(tree text) RETURNS TABLE (field text, id oid)
LANGUAGE plpgsql IMMUTABLE STRICT ROWS 1 SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT m[1], number::oid
    FROM regexp_matches(tree, ':(funcid|aggfnoid|winfnoid|opno|opnos|eqop|sortop|vartype|consttype|resulttype'
                              '|funcresulttype|opresulttype|row_typeid|inputcollid|varcollid)'
                              ' (?:\(o )?(\d[\d ]*)', 'g') m,
         unnest(string_to_array(btrim(m[2]), ' ')) number
    UNION
    SELECT 'domain', m[1]::oid
    FROM regexp_matches(tree, ':resulttype (\d+) :resulttypmod \S+ :resultcollid \d+ :coercionformat', 'g') m;
END $$;

-- All that evaluating some views' trees may involve. An item is a 'tree', a field of one, a 'routine' or a 'type'.
-- Its caller is the 'query', an 'aggregate', a function's 'body', a 'default' argument, a domain's 'check'
-- or a 'cast'. With 'text', it is only a guess that the item is evaluated.
CREATE FUNCTION freshet.evaluated_items(given freshet.tree[]) RETURNS SETOF freshet.item LANGUAGE plpgsql STABLE ROWS 20
SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on SET jit = off SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH RECURSIVE trees AS (SELECT * FROM unnest(given)),
    -- These call a type's cast to json, if it has one.
    makes_json AS MATERIALIZED (
        SELECT FROM trees WHERE tree ~ '\{JSONCONSTRUCTOREXPR '
        UNION
        SELECT FROM trees, regexp_matches(tree, ':(?:funcid|aggfnoid|winfnoid) (\d+)', 'g') m
        JOIN pg_proc p ON p.oid = m[1]::oid
        WHERE proname ~ '^(array_|row_)?to_jsonb?$|^jsonb?_(build_|agg|object_agg)'),
    items(view, caller, field, id, tree) AS (
        SELECT view, 'query', 'tree' COLLATE "C", 0::oid, tree COLLATE "C" FROM trees
        UNION
        SELECT view, n.* FROM items i, LATERAL (
            SELECT CASE WHEN (t.field, caller) = ('domain', 'query') THEN 'check' ELSE caller END, t.field, t.id, NULL
            FROM freshet.named_in_tree(tree) t WHERE i.field = 'tree'
            UNION ALL
            SELECT CASE caller WHEN 'text' THEN caller ELSE 'default' END, 'tree', 0, freshet.used_defaults(tree)
            WHERE field = 'tree'
            UNION ALL
            SELECT caller, 'routine', id, NULL WHERE field IN ('funcid', 'aggfnoid', 'winfnoid')
            UNION ALL
            SELECT CASE WHEN field LIKE 'opno%' THEN caller ELSE 'text' END, 'routine', oprcode, NULL FROM pg_operator
            WHERE field IN ('opno', 'opnos', 'eqop', 'sortop') AND oid = id
            UNION ALL
            SELECT 'text', 'type', id, NULL WHERE field ~ '.type' AND id >= 16384
            UNION ALL
            SELECT CASE WHEN caller = 'text' THEN caller ELSE c.role END, c.field, c.id, c.tree
            FROM pg_proc p, LATERAL (
                SELECT 'body', 'tree', 0::oid, prosqlbody::text WHERE prosqlbody IS NOT NULL
                UNION ALL
                SELECT 'aggregate', 'routine', f::oid, NULL
                FROM pg_aggregate, unnest(ARRAY[aggtransfn, aggfinalfn, aggmtransfn, aggminvtransfn, aggmfinalfn,
                                                aggcombinefn]) f
                WHERE aggfnoid = p.oid AND f::oid <> 0) c (role, field, id, tree)
            WHERE i.field = 'routine' AND p.oid = i.id AND p.oid >= 16384
            UNION ALL
            -- A call with too few commas must leave an argument to its default.
            SELECT g.* FROM pg_proc p, freshet.named_in_body(i.id) b
            LEFT JOIN pg_operator o ON (o.tableoid, o.oid) = (b.class, b.id)
            JOIN pg_proc q ON q.oid = CASE b.class WHEN 'pg_proc'::regclass THEN b.id ELSE oprcode END, LATERAL (
                SELECT 'text', 'routine', q.oid, NULL WHERE o.oid IS NULL OR q.probin IS NULL
                UNION ALL
                SELECT 'default', 'tree', 0, (freshet.list_nodes(q.proargdefaults::text))[q.pronargdefaults]
                WHERE q.pronargdefaults > 0 AND q.proname ~ '^\w+$' AND EXISTS (
                    SELECT FROM regexp_matches(p.prosrc, '\m' || q.proname || '"?\s*\(([^()=]*)\)', 'gi') m
                    WHERE cardinality(string_to_array(btrim(m[1]), ',')) BETWEEN q.pronargs - q.pronargdefaults
                                                                             AND q.pronargs - 1)) g
            WHERE field = 'routine' AND p.oid = i.id AND p.oid >= 16384
            UNION ALL
            SELECT caller, field, part, NULL FROM freshet.type_parts(id) part
            WHERE field IN ('type', 'domain') AND part >= 16384
            UNION ALL
            SELECT caller, 'tree', 0, conbin::text FROM pg_constraint
            WHERE field IN ('type', 'domain') AND contypid = id AND contype = 'c'
            UNION ALL
            SELECT CASE WHEN EXISTS (TABLE makes_json) THEN 'cast' ELSE 'text' END, 'routine', castfunc, NULL
            FROM pg_cast WHERE field = 'type' AND (castsource, casttarget, castmethod) = (id, 'json'::regtype, 'f')
            UNION ALL
            SELECT 'text', 'routine', amproc, NULL FROM pg_amproc JOIN pg_proc p ON p.oid = amproc
            WHERE field = 'type' AND amproclefttype = id AND probin IS NULL) n)
    TABLE items;
END $$;
