-- Queries as the server writes them back. The first also defines the view v;

SELECT
FROM ( SELECT t.a,
(t.b + 1) AS b
FROM public.t
WHERE (t.c > 0)) q;

SELECT
FROM ( SELECT t.a,
count(*) AS count,
sum(DISTINCT u.d) FILTER (WHERE (t.b > 1)) AS sum,
percentile_disc((0.5)::double precision) WITHIN GROUP (ORDER BY t.c) AS percentile_disc
FROM (public.t
JOIN public.u USING (a))
GROUP BY t.a
HAVING (count(*) > 1)
ORDER BY (count(*)) DESC NULLS LAST
OFFSET 1
LIMIT 5) q;

SELECT
FROM ( SELECT x.n,
x.o,
j.*::record AS j
FROM (((public.t t(a, p, c)
LEFT JOIN public.u ON ((t.p = u.d)))
FULL JOIN public.v v(a, p) USING (p)) j(p, q, r, s, w, y)
CROSS JOIN LATERAL generate_series(1, j.p) WITH ORDINALITY x(n, o))) q;

SELECT
FROM ( SELECT DISTINCT ON (t.a) t.a,
sum(t.b) OVER w AS sum,
rank() OVER (PARTITION BY t.c ORDER BY t.a ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) AS rank
FROM ONLY public.t
WINDOW w AS (ORDER BY t.b)
ORDER BY t.a
FETCH FIRST (2) ROWS WITH TIES) q;

SELECT
FROM ( SELECT t.a,
( SELECT sum(u.d) AS sum
FROM public.u
WHERE (u.a = t.a)) AS sum
FROM public.t
WHERE ((EXISTS ( SELECT
FROM public.v)) AND ((t.a, t.b) IN ( SELECT u.a,
u.d
FROM public.u)) AND (t.c > ALL ( SELECT u.d
FROM public.u)) AND (now() > CURRENT_DATE))) q;

SELECT
FROM ( WITH RECURSIVE r(n) AS (
VALUES (1)
UNION ALL
SELECT (r.n + 1)
FROM r
WHERE (r.n < 5)
) CYCLE n SET z USING p, m AS MATERIALIZED (
SELECT t.a
FROM public.t
)
(
SELECT r.n
FROM r
UNION (
SELECT m.a
FROM m
INTERSECT ALL
SELECT u.d
FROM public.u
)
) EXCEPT
SELECT 1) q;

SELECT
FROM ( SELECT t.a,
t.b,
GROUPING(t.a, t.b) AS "grouping",
generate_series(1, 2) AS generate_series
FROM public.t
GROUP BY DISTINCT GROUPING SETS (ROLLUP(t.a, t.b), CUBE(t.c, (t.a, t.b)), ())) q;

SELECT
FROM ( SELECT
CASE
WHEN ((s.a >= 1) AND (s.a <= 2)) THEN ARRAY[s.a]
ELSE NULL::integer[]
END AS "case",
f.k,
('it''s'::text COLLATE "C") AS text
FROM ( SELECT t.a
FROM public.t TABLESAMPLE system (1)
FOR UPDATE OF t) s,
json_to_record('{}'::json) f(k integer),
ROWS FROM(generate_series(1, 2), unnest(ARRAY[1])) g(generate_series, unnest)) q;
