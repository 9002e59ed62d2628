-- Queries for test_queries.py, under the slowest action that a refresh of each may take.

-- differential
select k, array_agg(v) from (select * from l order by id desc) q group by k;
select distinct on (k) k, id from (select * from l order by k, id desc) q;
select id from (select id, v from l order by v desc, id) q limit 2;
select id, last_value(v) over (partition by k), lag(v) over (partition by k) from (select * from l
    order by k, id desc) q;
select k, string_agg(s, '/') filter (where v > 10) from (select distinct k, s, v from l
    order by k, v desc limit 7) q group by k;
select l.id, l.j, count(r.id) from l left join r using (k) group by l.id;
select l.id, to_jsonb(l) - 'ts' as t, count(r.id) from l left join r using (k) group by l.id;
select id, (select count(*) from r where r.k = (l.j->>'a')::int) from l;
select id, (select max(w) from r where r.w > (l.j->>'a')::int) from l;
select id, (select max(w) || l.n::text from r where r.w > l.n) from l;
select id, case when v <> 0 then (select 100 / v + w from r where r.id = l.id) end from l;
select id, case when v <> 0 then (select sum(w / v) from r where r.k = l.k) end from l;
select id from l where v = 0 or 100 / v > (select w from r where r.id = l.id);
select id from l where v <> 0 and exists (select from r where r.w = 100 / l.v);
select id, coalesce(v, (select w from r where r.k = l.k and l.id > 0 limit 1)) as x from l where v
    is not null;
select lower(l.ci), count(*) from l join r using (ci) group by l.ci;
select id, ci in (select ci from r) as a, nullif(ci,'a') as b, ci is distinct from 'A' as c from l;
select lower(ci), rank() over (partition by ci order by id) from l;
select dm, e, d, count(*), max(e), max(d) as md from l group by 1,2,3;
select dm, array_agg(id order by id) from l group by dm;
select mo, count(*), sum(mo), max(mo) from l group by mo;
select mo, string_agg(s, ',' order by id) from l group by mo;
select p, xs, string_agg(s, ',' order by id) from l group by p, xs;
select p, count(distinct xs), count(p) as cp, max(xs) from l group by p;
select k, avg(iv), sum(iv), max(c), min(s), stddev(n), var_pop(n), count(distinct n) from l group by
    k;
select tv, u, count(*) from l group by 1,2;
select j, pt from l union all select null, null from r;
select id, to_json(q)::text from l left join (select k, x, 1 as one from m) q using (k);
select id, q is null as b from l left join vw q using (id);
select l.id, r from l left join r on r.k = l.k;
select to_jsonb(j) from (m join r using (k)) j;
select j.k, j.w from (m full join r using (k)) j;
select k, count(*) from m full join r using (k) group by k;
select id, t.* from l, tf(k) t;
select id, (comp(k)).* from l;
select id, c.* from l, comp(k) c;
select id, c from l, comp(k) c;
select id, (tf(k)).x from l;
select id, tf(k)::text, generate_series(1,2) from l;
select g(k), count(*) from l group by 1;
select unnest(xs) x, count(*) from l group by 1;
select k, unnest(array_agg(v)) from l group by k;
select distinct unnest(xs) from l;
select id, (k, v) < (select k, w from r where r.id = l.id) as b from l;
select id from l where (k, v) > all (select k, w from r);
select id from l where k in (select k from r union select k from m);
select id from l where exists (select from r where r.k = l.k union all select from m where m.k =
    l.k);
select id from l where exists (select from r join m using (k) where r.k = l.k);
select id from l where exists (select from r join m on m.k = l.k and r.k = m.k);
select id from l where exists (select from r where r.k = l.k group by s having count(*) > 1);
select id from l where exists (select 1 from r where r.k = l.k having count(*) > 1);
select id, (select r.w from r join m using (k) where r.id = l.id group by 1) from l;
select id, (select json_agg(json_build_object('w', w, 'ms', (select json_agg(x order by x) from m
    where m.k = r.k)) order by id)::text from r where r.k = l.k) from l;
select id, (select json_agg(q order by q.id)::text from (select id, w from r where r.k = l.k) q)
    from l;
select id, (select sum(w) / nullif(l.v, 0) from r where r.k = l.k) from l;
select id, (select t from agg where agg.k = l.k) from l;
select id, (select count(*) from r, m where m.k = r.k and r.id > l.id) from l;
select l.id, r.id rid from l left join r on r.k = l.k and r.w = (select max(w) from r r2 where r2.k
    = l.k);
select l.id, r.id rid from l left join r on r.id = (select max(id) from r where k = l.k);
select k, sum(v) from l group by k having sum(v) > (select sum(w) from r where r.k = l.k);
select k + 1 as k1, (k + 1) * 2 as k2, grouping(k + 1), count(*) from l group by rollup (k + 1);
select id from l order by id limit 0;
select id from l order by id using > limit 2;
select id, sum(v) over (partition by k order by id rows between 1 preceding and current row) from l;
with a as materialized (select id, v from l where v <> 0) select id from a where 100 / v > 1;
select id from (select id, v from l where v <> 0 offset 0) a where 100 / v > 1;
select id from (select id, 100 / v as x from l) a;
select id, x from (select id, k, 100 / v as x from l) a join r using (id);
select k, sum(100 / w) from r where k in (select k from m where x = 'p') group by k;
select s collate "C" as s, count(*) from l group by 1;
select distinct on (s collate "C") id from l order by s collate "C", id;
select 1 as one;
select count(*) from l having count(*) > 8;
select from l union select from r;
select from l intersect all select from r;
select k from l except select k from r except select k from m order by 1 limit 1;
select k, sum(sum(v)) over (partition by k % 2), lag(k) over (partition by k % 2 order by k) from l
    group by k;
select id, e < 'c' as b, e::text || d::text as t, concat(p, xs, j) from l;
select id, ts::date::text::date, to_char(ts, 'YYYY'), date_trunc('week', ts), ts at time zone 'utc'
    as z, extract(dow from ts) from l;
select id, (select count(*) from l o where o.k = l.k and o.ts < now()) from l;
select k, count(*) filter (where ts > now() - interval '1 day'), max(ts) < current_date as old from
    l group by k;
select id, (select json_agg(q order by q.id)::text from (select id, (select array_agg(x order by x)
    from m where m.k = r.k) from r where r.k = l.k) q) from l;
select l.id, a.j from l left join lateral (select json_agg(q order by q.id)::text j from (select
    r.id, b.xs from r left join lateral (select array_agg(x order by x) xs from m where m.k = r.k) b
    on true where r.k = l.k) q) a on true;
select l.id, json_agg(q order by q.id)::text from l left join (select id, k, w from r) q using (k)
    group by 1;
select unnest(xs) x, unnest(array[1,2,3]) y, count(*), generate_series(1,2) from l group by 1, 2
    order by 1;
select id, (select d from (select * from l) q where q.id = r.id) from r;

-- partial
select 'x' as c, k, count(*) from l group by grouping sets ((1, k), ());
select id, to_json(t)::text from l, tf(k) t;
select unnest(xs) x from l order by 1 limit 3;
select x, count(l.id) from generate_series(1, (select max(k) from l)) x left join l on l.k = x group
    by x;
select * from (values (1, (select count(*) from l)), (2, (select count(*) from r))) v;
select id, array(select w from r order by w) from l;
select id from l where k = any (array(select k from r));
select id from l where (k, v) = (select k, w from r where id = 1);
select l.id, r.id rid from l left join r on r.k = l.k and exists (select from m where m.k = l.k and
    m.k <> r.id);
select l.id, r.id rid, x.x from l, r left join lateral unnest(l.xs) x on x.x = r.k;
select k, (select sum(l.v)) from l group by k;
select k, sum(v) / (select sum(v) from l) from l group by k;
select id from l order by id limit (select count(*) from m);
select id from l order by id limit 1 + 1;
select id from l order by id limit null offset 2;
select id, sum(v) over (partition by k order by id rows (select 1) preceding) from l;
select id, row_number() over () from (select id from l order by v, id) q;
select id from l where ts < now() and v > (select min(w) from r where ts < now());
select id, (select count(*) from r where now() > l.ts) from l;
select unnest(xs) x, sum(v), rank() over (order by sum(v)) from l group by rollup(1);
select id, (select p from (select * from l) q where q.id = r.id), (select xs from l where id = 1),
    (select j::text from l where id = 5) from r;

-- full
select id from l where v = 0 or exists (select from r where r.w > 100 / l.v);
select id, case when id > 100 then (select w from r) end from l;
select l.id, x from l left join (select id, 100 / w as x from r) a using (id);
select l.id, (select sum(100 / w) from r where r.id = l.id) from l;
