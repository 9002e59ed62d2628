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
    SELECT c.oid, relkind, EXISTS (SELECT FROM pg_class m WHERE m.oid = ANY (descendants) AND m.relkind = 'f')
               AS is_foreign,
           relkind = 'p' AND NOT relispartition
           OR NOT EXISTS (SELECT FROM pg_inherits WHERE c.oid IN (inhrelid, inhparent)) AS is_root,
           ${capture:L} = 'proxy' AND relkind IN ('r', 'p') AND NOT (
               has_table_privilege(c.oid, 'TRIGGER')
               AND c.oid IN (SELECT stream_table FROM freshet.definitions)) AS by_proxy
    FROM pg_class c, freshet.descendants(ARRAY[c.oid]) descendants WHERE c.oid IN (SELECT relation FROM reached)),
compared_sources AS (SELECT * FROM relations WHERE relkind = 'm' OR is_foreign OR by_proxy),
trees AS MATERIALIZED (
    SELECT ev_class AS view, ev_action::text AS tree
    FROM pg_rewrite JOIN pg_class c ON c.oid = ev_class AND c.relkind = 'v'
    WHERE ev_type = '1' AND ev_class IN (SELECT relation FROM reached)
    UNION ALL
    SELECT ${view:L}::regclass, adbin::text FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
    WHERE adrelid IN (SELECT relation FROM reached) AND attgenerated = 'v'),
items AS MATERIALIZED (
    SELECT i.* FROM (SELECT array_agg(view), array_agg(tree) FROM trees) t (views, texts),
                    freshet.evaluated_items(views, texts) i),
named AS (SELECT view, field, id FROM items WHERE caller = 'query'),
types AS (SELECT DISTINCT id FROM items WHERE field = 'type')
