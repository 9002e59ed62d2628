-- Materialized views with awkward names, and all that a conversion has to keep.
CREATE SCHEMA "Sales :'x' é";
GRANT ALL ON SCHEMA "Sales :'x' é" TO PUBLIC;
CREATE TABLE orders (id int PRIMARY KEY, customer int, amount numeric, note text);
INSERT INTO orders VALUES (1, 1, 10, 'a'), (2, 1, 2.5, 'b\'), (3, 2, 7, NULL);
GRANT SELECT, TRIGGER ON orders TO PUBLIC;

SET search_path = "Sales :'x' é", public;
CREATE MATERIALIZED VIEW per ("the :key", total, "no
te") WITH (fillfactor = 70, toast.autovacuum_enabled = off)
AS SELECT customer, sum(amount), max(note || '\;') FROM orders GROUP BY 1;
CREATE UNIQUE INDEX "key ON it" ON per ("the :key") INCLUDE (total) WITH (fillfactor = 50);
CREATE INDEX partial ON per ((total * 2) DESC) WHERE total > 0;
ALTER MATERIALIZED VIEW per CLUSTER ON "key ON it", ALTER total SET STATISTICS 17,
    ALTER total SET (n_distinct = 3), ALTER total SET STORAGE EXTERNAL;
CREATE STATISTICS both_columns ON "the :key", total FROM per;
COMMENT ON STATISTICS both_columns IS 'of both';
COMMENT ON MATERIALIZED VIEW per IS E'It''s per\n\\customer';
COMMENT ON COLUMN per.total IS 'In €';
COMMENT ON INDEX partial IS 'Only some';
GRANT SELECT ON per TO "Re ader" WITH GRANT OPTION;
GRANT SELECT (total) ON per TO PUBLIC;
REVOKE TRUNCATE ON per FROM app;
SET ROLE "Re ader";
GRANT SELECT ON per TO service;
RESET ROLE;

CREATE VIEW public.big WITH (security_barrier) AS SELECT "the :key" AS k, total FROM per WHERE total > 8;
COMMENT ON VIEW big IS 'Kept';
GRANT SELECT ON big TO PUBLIC;
CREATE FUNCTION public.best() RETURNS numeric STABLE BEGIN ATOMIC SELECT max(total) FROM per; END;
CREATE TABLE public.guarded (k int);
CREATE POLICY known ON guarded USING (k IN (SELECT "the :key" FROM per));
CREATE MATERIALIZED VIEW public.a_grand_total AS SELECT sum(total), (ARRAY[1, 2])[1:1] AS slice FROM per;
CREATE INDEX ON a_grand_total (sum);
CREATE MATERIALIZED VIEW public.a_not_filled AS TABLE a_grand_total WITH NO DATA;
CREATE MATERIALIZED VIEW public.ééééééééééééééééééééééééééééééé AS SELECT random() > 2 AS never;
ALTER TABLE per RENAME TO "per ""customer""
\q $body$ %s";

SET ROLE "Re ader";
CREATE MATERIALIZED VIEW a_through_view AS SELECT count(*) FROM big;
CREATE MATERIALIZED VIEW theirs AS SELECT o.id, p.id AS other FROM orders o JOIN orders p USING (customer);
RESET ROLE;
RESET search_path;
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO "Re ader";
