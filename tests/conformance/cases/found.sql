-- case: distinct_argument_that_is_only_a_subquery
-- allow: partial
CREATE TABLE t (id int);
INSERT INTO t VALUES (0), (5);
-- query
SELECT array_agg(DISTINCT (SELECT max(id) FROM t)) AS once FROM t;
-- step
INSERT INTO t VALUES (7);

-- case: minus_before_a_number
CREATE TABLE t (id int);
-- query
SELECT - '1.0'::numeric AS n FROM t;
-- step
INSERT INTO t VALUES (7);

-- case: constant_in_a_grouping_set
-- allow: partial
CREATE TABLE t (k int);
-- query
SELECT 1 AS one, k, count(*) FROM t GROUP BY GROUPING SETS (1, 2);
-- step
INSERT INTO t VALUES (7), (8);

-- case: equal_keys_in_different_grouping_sets
-- expect: any
CREATE TABLE t (k int);
-- query
SELECT k AS a, k AS b FROM t GROUP BY a, ROLLUP (b);
-- step
INSERT INTO t VALUES (7);

-- case: row_of_a_using_alias
-- expect: any
CREATE TABLE t (k int);
-- query
SELECT row_to_json(shared.*)::text FROM t JOIN t u USING (k) AS shared;
-- step
INSERT INTO t VALUES (7);

-- case: equal_sort_keys_beside_a_rollup
CREATE TABLE t (k int);
-- query
SELECT k, k AS again FROM t GROUP BY ROLLUP (t.k) ORDER BY 1, 2 LIMIT 2;
-- step
INSERT INTO t VALUES (7), (8);

-- case: xml_constant_with_a_declaration
-- expect: any
CREATE TABLE t (k int);
-- query
SELECT k, xmlserialize(DOCUMENT '<?xml version="1.0" encoding="UTF-8"?><a/>' AS text) FROM t;
-- step
INSERT INTO t VALUES (7);

-- case: xml_constant
CREATE TABLE t (k int);
-- query
SELECT k, xmlconcat('<a b="1"/>', xmlelement(NAME k, k)) FROM t;
-- step
INSERT INTO t VALUES (7);

-- case: merged_column_is_printed_with_the_name_of_an_inner_one
-- expect: any
-- The server prints u.k as a bare k, which in the subquery means t.k.
CREATE TABLE a (k int);
CREATE TABLE t (id int, k int);
INSERT INTO a VALUES (2);
INSERT INTO t VALUES (1, 3);
-- query
SELECT (SELECT max(id) FROM t WHERE t.id + 1 = u.k) FROM a FULL JOIN a b USING (k) AS u;
-- step
INSERT INTO a VALUES (5);
INSERT INTO t VALUES (4, 0);

-- case: outer_join_on_an_or_that_no_pass_has_rewritten
-- disable: all
CREATE TABLE a (k int);
CREATE TABLE b (k int, j int);
INSERT INTO a VALUES (1), (2);
-- query
SELECT a.k, b.j FROM a LEFT JOIN b ON a.k = b.k OR a.k = b.j;
-- step
INSERT INTO b VALUES (1, 5), (1, 6);
-- step
DELETE FROM b;

-- case: grouping_key_whose_collation_the_planner_drops
-- server: 15
-- The COALESCE is reduced to its constant, which has the default collation.
CREATE COLLATION caseless (provider = icu, locale = '@colStrength=secondary', deterministic = false);
CREATE TABLE t (id int PRIMARY KEY, v int, tag text COLLATE caseless);
INSERT INTO t VALUES (1, 1, 'a'), (2, 2, NULL);
-- query
SELECT id, bit_or(v) AS bits FROM t GROUP BY id, coalesce('b', tag);
-- step
UPDATE t SET v = 4 WHERE id = 1;

-- case: default_partition_under_is_not_null
-- Some servers prune the default partition if IS NOT NULL stands beside a list of keys.
CREATE TABLE parts (id int, k int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (MINVALUE) TO (4);
CREATE TABLE rest PARTITION OF parts DEFAULT;
INSERT INTO parts VALUES (1, 1), (4, 2), (9, 3), (NULL, 4);
-- query
SELECT id, nullif(k, 5) AS k, stddev(k::float8) AS spread FROM parts
WHERE id IS NOT NULL GROUP BY 1, 2
-- step
INSERT INTO parts VALUES (4, 5), (9, 6);
-- step
DELETE FROM parts WHERE k < 3;

-- case: default_partition_under_a_negated_null_test
-- Some servers prune the default partition if IS NOT NULL stands beside a list of keys.
CREATE TABLE parts (id int, k int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (MINVALUE) TO (4);
CREATE TABLE rest PARTITION OF parts DEFAULT;
INSERT INTO parts VALUES (1, 1), (4, 2), (9, 3), (NULL, 4);
-- query
SELECT id, nullif(k, 5) AS k, stddev(k::float8) AS spread FROM parts
WHERE (id IS NULL OR k = 0) = false GROUP BY 1, 2
-- step
INSERT INTO parts VALUES (4, 5), (9, 6);
-- step
DELETE FROM parts WHERE k < 3;

-- case: default_partition_under_a_row_test
-- Some servers prune the default partition if IS NOT NULL stands beside a list of keys.
CREATE TABLE parts (id int, k int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (MINVALUE) TO (4);
CREATE TABLE rest PARTITION OF parts DEFAULT;
INSERT INTO parts VALUES (1, 1), (4, 2), (9, 3), (NULL, 4);
-- query
SELECT id, nullif(k, 5) AS k, stddev(k::float8) AS spread FROM parts
WHERE (id, k) IS NOT NULL GROUP BY 1, 2
-- step
INSERT INTO parts VALUES (4, 5), (9, 6);
-- step
DELETE FROM parts WHERE k < 3;
