-- case: distinct_argument_that_is_only_a_subquery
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
