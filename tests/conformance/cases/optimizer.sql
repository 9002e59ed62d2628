-- Queries that tempt the optimizer into a rewrite that would change their rows.

-- case: equalities_under_two_collations
-- server: 15
-- The merge join of PostgreSQL 18 loses rows of this query, where its other joins agree.
SET enable_mergejoin = off;
CREATE COLLATION caseless (provider = icu, locale = '@colStrength=secondary', deterministic = false);
CREATE TABLE a (s text COLLATE caseless);
CREATE TABLE b (s text);
CREATE TABLE c (s text);
INSERT INTO a VALUES ('x');
INSERT INTO b VALUES ('x');
INSERT INTO c VALUES ('X');
-- query
SELECT a.s AS a, b.s AS b, c.s AS c FROM a, b, c WHERE a.s = b.s AND a.s = c.s AND b.s = c.s;
-- step
INSERT INTO a VALUES ('X');
-- step
INSERT INTO b VALUES ('X');
-- step
INSERT INTO c VALUES ('x');

-- case: key_is_not_unique_after_a_cast
CREATE TABLE a (f float8);
CREATE TABLE b (n bigint PRIMARY KEY);
INSERT INTO a VALUES (9007199254740992);
INSERT INTO b VALUES (9007199254740992), (9007199254740993);
-- query
SELECT a.f FROM a LEFT JOIN b ON a.f = b.n WHERE a.f IN (SELECT n FROM b);
-- step
INSERT INTO a VALUES (9007199254740992);
-- step
DELETE FROM b WHERE n % 2 = 1;

-- case: key_is_not_unique_as_padded_text
CREATE TABLE a (s char(3));
CREATE TABLE b (s varchar PRIMARY KEY);
INSERT INTO a VALUES ('x');
INSERT INTO b VALUES ('x'), ('x ');
-- query
SELECT a.s FROM a LEFT JOIN b ON a.s = b.s WHERE EXISTS (SELECT FROM b p WHERE a.s = p.s);
-- step
INSERT INTO b VALUES ('x  ');
-- step
INSERT INTO a VALUES ('x');
DELETE FROM b WHERE s = 'x ';

-- case: filter_tells_equal_join_values_apart
CREATE TABLE a (n numeric, f float8, span interval);
CREATE TABLE b (LIKE a);
INSERT INTO a VALUES (1.0, '-0', '1 day');
INSERT INTO b VALUES (1.00, 0, '24 hours');
-- query
SELECT a.n, b.n AS m FROM a JOIN b USING (n, f, span)
WHERE scale(a.n) = 1 AND a.f::text = '-0' AND extract(day FROM a.span) = 1;
-- step
INSERT INTO b VALUES (1, 0, '24 hours');
-- step
INSERT INTO a SELECT * FROM a;

-- case: filter_would_fail_on_rows_that_the_join_drops
CREATE TABLE a (k int, v int);
CREATE TABLE b (k int);
INSERT INTO a VALUES (1, 5), (2, 0);
INSERT INTO b VALUES (1);
-- query
SELECT * FROM (SELECT a.k, min(v) AS v FROM a JOIN b USING (k) GROUP BY a.k) q WHERE 10 / v > 1;
-- step
INSERT INTO a VALUES (3, 0), (1, 2);

-- case: unique_column_repeats_null
CREATE TABLE t (code int UNIQUE);
INSERT INTO t VALUES (1), (NULL);
-- query
SELECT DISTINCT code FROM t;
-- step
INSERT INTO t VALUES (NULL);
-- step
UPDATE t SET code = NULL;

-- case: foreign_key_with_a_null_in_one_of_two_columns
CREATE TABLE parent (a int, b int, PRIMARY KEY (a, b));
CREATE TABLE child (id int, a int, b int, FOREIGN KEY (b, a) REFERENCES parent);
INSERT INTO parent VALUES (1, 2), (3, 3);
INSERT INTO child VALUES (1, 2, 1), (2, 9, NULL), (3, 3, 3);
-- query
SELECT 'as declared' AS way, id FROM child c JOIN parent p ON (c.b, c.a) = (p.a, p.b)
UNION ALL SELECT 'also', id FROM child c JOIN parent p ON c.b = p.a AND c.a = p.b
UNION ALL SELECT 'crossed', id FROM child c JOIN parent p ON c.a = p.a AND c.b = p.b
UNION ALL SELECT 'half', id FROM child c JOIN parent p ON c.b = p.a;
-- step
INSERT INTO parent VALUES (2, 1), (1, 5);
INSERT INTO child VALUES (4, NULL, 7);

-- case: referenced_rows_come_go_and_swap_keys
CREATE TABLE parent (id int PRIMARY KEY, name text);
CREATE TABLE child (id int, parent int REFERENCES parent ON UPDATE CASCADE ON DELETE CASCADE);
INSERT INTO parent VALUES (1, 'a'), (2, 'b');
INSERT INTO child VALUES (1, 1), (2, 2), (3, 2);
-- query
SELECT c.id, p.id AS parent, p.name FROM child c JOIN parent p ON c.parent = p.id;
-- step
INSERT INTO parent VALUES (3, 'c');
INSERT INTO child VALUES (4, 3);
UPDATE child SET parent = 3 WHERE id = 1;
-- step
UPDATE parent SET id = 9 WHERE id = 2;
UPDATE parent SET id = 2 WHERE id = 3;
UPDATE parent SET id = 3, name = 'moved' WHERE id = 9;
-- step
DELETE FROM parent WHERE id = 2;
INSERT INTO parent VALUES (2, 'again'), (5, 'brief');
INSERT INTO child VALUES (4, 2), (5, 5);
DELETE FROM parent WHERE id = 5;

-- case: table_references_itself
CREATE TABLE staff (id int PRIMARY KEY, boss int REFERENCES staff ON DELETE SET NULL, name text);
INSERT INTO staff VALUES (1, NULL, 'a'), (2, 1, 'b');
-- query
SELECT s.name, b.name AS boss FROM staff s JOIN staff b ON s.boss = b.id JOIN staff t ON b.boss = t.id;
-- step
INSERT INTO staff VALUES (3, 4, 'c'), (4, 3, 'd'), (5, 5, 'e'), (6, 2, 'f');
-- step
UPDATE staff SET name = upper(name);
DELETE FROM staff WHERE id = 1;

-- case: partial_sums_keep_their_digits_and_their_nulls
CREATE TABLE shop (id int, region text);
CREATE TABLE sale (shop numeric, amount numeric, units int);
INSERT INTO shop VALUES (1, 'north'), (1, 'north'), (2, 'north'), (3, 'south');
INSERT INTO sale SELECT i % 2 + 1, 1.5, i % 7 FROM generate_series(1, 3000) i;
ANALYZE shop, sale;
-- query
SELECT region, count(*), count(units) AS counted, sum(amount), avg(amount), avg(units) AS units, max(units)
FROM sale JOIN shop ON shop = id GROUP BY ROLLUP (region);
-- step
INSERT INTO sale VALUES (3, NULL, NULL), (1.0, 0.12345, 1);
-- step
UPDATE shop SET region = 'south' WHERE id = 2;
DELETE FROM sale WHERE amount < 1;
-- step
DELETE FROM shop;

-- case: repeated_subquery_differs_in_digits
CREATE TABLE t (k int, n numeric);
INSERT INTO t VALUES (1, 1);
-- query
SELECT a.total AS a, b.total AS b
FROM (SELECT k, sum(n * 1.0) AS total FROM t GROUP BY k) a
JOIN (SELECT k, sum(n * 1.00) AS total FROM t GROUP BY k) b USING (k);
-- step
INSERT INTO t VALUES (1, 2), (2, 3);

-- case: row_with_null_fields_in_a_not_null_column
CREATE TYPE pair AS (a int, b int);
CREATE TABLE t (id int, p pair NOT NULL);
INSERT INTO t VALUES (1, ROW(NULL, NULL)), (2, ROW(1, NULL)), (3, ROW(1, 2));
-- query
SELECT id, p IS NULL AS is_null, p IS NOT NULL AS is_not_null FROM t WHERE p IS NULL OR id > 1;
-- step
INSERT INTO t VALUES (0, ROW(NULL, NULL));

-- case: padded_row_passes_a_test_against_an_empty_array
CREATE TABLE a (k int, excluded int[]);
CREATE TABLE b (k int, v int);
INSERT INTO a VALUES (1, '{}'), (2, '{1}');
-- query
SELECT a.k, v FROM a LEFT JOIN b USING (k) WHERE v <> ALL (excluded) AND NOT (v = ANY (excluded));
-- step
INSERT INTO b VALUES (2, 2);
INSERT INTO a VALUES (3, '{}');

-- case: pattern_holds_for_one_width_of_char
CREATE TABLE a (code char(2));
CREATE TABLE b (code char(6));
INSERT INTO a VALUES ('NO'), ('SE');
INSERT INTO b VALUES ('NO');
-- query
SELECT a.code FROM a JOIN b USING (code) WHERE a.code LIKE '_O'
UNION ALL SELECT code FROM a WHERE code LIKE 'SE' AND NOT EXISTS (SELECT FROM b WHERE b.code = a.code);
-- step
INSERT INTO b VALUES ('NO'), ('SE');

-- case: text_holds_for_one_scale_of_numeric
CREATE TABLE a (price numeric(8, 1));
CREATE TABLE b (price numeric(8, 3));
INSERT INTO a VALUES (2.5);
INSERT INTO b VALUES (2.5);
-- query
SELECT a.price FROM a JOIN b ON a.price = b.price WHERE a.price::text = '2.5';
-- step
INSERT INTO b VALUES (2.5);

-- case: collation_is_implicit_outside_its_subquery
CREATE TABLE t (s text, u text);
INSERT INTO t VALUES ('a', 'b'), ('c', 'b');
-- query
SELECT s FROM (SELECT s, u COLLATE "POSIX" AS u, 'b' COLLATE "POSIX" AS b FROM t) q
WHERE s COLLATE "C" < u AND s COLLATE "C" < b;
-- step
INSERT INTO t VALUES ('B', 'a'), ('d', 'a');

-- case: malformed_pattern_in_a_row_without_a_partner
CREATE TABLE rule (k int, s text, pattern text);
CREATE TABLE enabled (k int);
INSERT INTO enabled VALUES (1);
-- query
WITH used AS MATERIALIZED (SELECT rule.* FROM rule JOIN enabled USING (k)) SELECT * FROM used WHERE s LIKE pattern;
-- step
INSERT INTO rule VALUES (2, 'xy', 'x\');
-- step
INSERT INTO rule VALUES (1, 'xy', 'x_');

-- case: subquery_that_is_bound_twice
-- allow: partial
CREATE TABLE t (id int);
CREATE TABLE u (id int);
INSERT INTO t VALUES (1), (2), (3);
-- query
SELECT DISTINCT ON (id) (SELECT count(*) FROM (SELECT rank() OVER () FROM u EXCEPT SELECT id FROM t) q)
FROM t ORDER BY id, 1 OFFSET 1;
-- step
INSERT INTO u VALUES (1);
DELETE FROM t WHERE id = 1;

-- case: collation_is_implicit_outside_a_tested_subquery
-- server: 15
CREATE COLLATION caseless (provider = icu, locale = '@colStrength=secondary', deterministic = false);
CREATE TABLE person (name text COLLATE caseless);
CREATE TABLE invited (name text);
INSERT INTO person VALUES ('ann');
INSERT INTO invited VALUES ('ANN');
-- query
SELECT name, name IN (SELECT name COLLATE "default" FROM invited) AS is_invited,
       name = (SELECT min(name) COLLATE "default" FROM invited) AS is_first
FROM person;
-- step
INSERT INTO person VALUES ('Ann'), ('bo');

-- case: partners_that_differ_only_in_case
-- server: 15
CREATE COLLATION caseless (provider = icu, locale = '@colStrength=secondary', deterministic = false);
CREATE TABLE person (name text COLLATE caseless);
CREATE TABLE invited (name text);
INSERT INTO person VALUES ('ann');
INSERT INTO invited VALUES ('ann'), ('ANN');
-- query
SELECT name FROM person p WHERE EXISTS (SELECT FROM invited i WHERE i.name = p.name);
-- step
INSERT INTO person VALUES ('Ann');

-- case: windows_over_nested_partitions
CREATE TABLE t (id int PRIMARY KEY, a int, b int, v int);
INSERT INTO t VALUES (1,1,1,10), (2,1,1,20), (3,1,2,30), (4,2,1,40), (5,NULL,NULL,50), (6,1,NULL,60);
-- query
SELECT id, sum(v) OVER (PARTITION BY a, b) AS fine, rank() OVER (PARTITION BY a ORDER BY v) AS coarse,
       lag(v) OVER (PARTITION BY b, a ORDER BY id) AS previous, max(v) OVER (PARTITION BY b) AS across
FROM t;
-- step
UPDATE t SET b = 2, v = 35 WHERE id = 1;
-- step
UPDATE t SET a = NULL WHERE id IN (4, 6);
DELETE FROM t WHERE id = 3;

-- case: sums_whose_terms_have_one_scale
CREATE TABLE t (id int PRIMARY KEY, g int, price numeric(6,2), rate numeric(4,3), quantity int);
INSERT INTO t VALUES (1,1,1.5,0.1,2), (2,1,2,0.25,3), (3,2,NULL,1,1), (4,3,7,0,0);
-- query
SELECT g, sum(price * quantity) AS gross, avg(price * (1 - rate) + 0.5) AS net, stddev(-price) AS spread,
       min(price * rate) AS least
FROM t GROUP BY ROLLUP (g);
-- step
INSERT INTO t VALUES (5,1,'NaN',0.5,1), (6,4,'NaN',0,1);
-- step
DELETE FROM t WHERE id IN (1, 5);
UPDATE t SET price = 3 WHERE id IN (3, 6);

-- case: sums_whose_terms_only_seem_to_have_one_scale
CREATE TABLE t (id int PRIMARY KEY, price numeric(6,2), free numeric, share float8);
INSERT INTO t VALUES (1,1.5,1,0.5), (2,4,2,2);
-- query
SELECT sum(price * free) AS product, sum(price / 3) AS quotient, sum(share::numeric) AS converted,
       sum(COALESCE(price, 0)) AS coalesced, sum(price * 'Infinity'::numeric) AS endless,
       sum(trim_scale(price)) AS trimmed
FROM t;
-- step
INSERT INTO t VALUES (3,-9000.25,0.125,0.125), (4,NULL,1,'Infinity');
-- step
DELETE FROM t WHERE id IN (1, 3);
-- step
UPDATE t SET share = 1 WHERE id = 4;
DELETE FROM t WHERE id = 2;

-- case: several_single_rows_change_at_once
CREATE TABLE t (id int PRIMARY KEY, v int);
CREATE TABLE u (id int PRIMARY KEY);
INSERT INTO t VALUES (1,10), (2,20);
-- query
SELECT (SELECT count(*) FROM t) AS n, (SELECT max(v) FROM t) AS most, (SELECT count(*) FROM u) AS m,
       (SELECT sum(v) FROM t WHERE id > 1) AS rest, (SELECT min(id) FROM u) AS first;
-- step
INSERT INTO t VALUES (3,5);
INSERT INTO u VALUES (7);
-- step
UPDATE t SET v = 11 WHERE id = 1;
INSERT INTO u VALUES (8);
-- step
DELETE FROM t;
DELETE FROM u;

-- case: comparison_with_a_group_average_before_another_join
CREATE TABLE item (id int PRIMARY KEY, kind int, price int);
CREATE TABLE sale (id int PRIMARY KEY, item int);
INSERT INTO item VALUES (1,1,10), (2,1,20), (3,1,30), (4,2,5), (5,2,5);
INSERT INTO sale VALUES (1,2), (2,3), (3,3), (4,4);
-- query
SELECT s.id, i.price FROM sale s JOIN item i ON i.id = s.item
WHERE i.price > (SELECT avg(price) FROM item j WHERE j.kind = i.kind);
-- step
UPDATE item SET price = 1 WHERE id IN (1, 5);
-- step
UPDATE item SET price = 100 WHERE id = 1;
INSERT INTO sale VALUES (5,1);
DELETE FROM sale WHERE id = 2;
