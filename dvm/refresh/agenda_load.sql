-- Each stream table that the scheduler can refresh, and then each home.
SELECT summary.*, 'table' AS kind, ((s.p).tracked AND NOT (s.p).polled) IS NOT FALSE AS tracked, (s.p).uses_clock,
       extract(epoch FROM clock_timestamp() - (s.g).data_as_of) AS age,
       (s.p).owner IS NULL OR (s.g).snapshot IS NULL AS is_unfilled, 0 AS progress
FROM freshet.definitions d, freshet.summarize(d) summary, freshet.state(d) s
WHERE pg_has_role(d.owner, 'USAGE') AND freshet.breakage(d) IS NULL
UNION ALL
SELECT 0, home, home, owner, home, '', '', '', '', false, 'home', true, false, NULL, bool_or(sweeps),
       (SELECT hashtext(string_agg(g.stem || g.own_xid::text, '' ORDER BY g.stem))
        FROM freshet.progress g WHERE (g.owner, g.home) = (h.owner, h.home))
FROM (SELECT owner, home, false FROM freshet.definitions
      UNION ALL SELECT owner, home, true FROM (${leftovers}) l
      UNION ALL SELECT owner, home, is_old FROM (${unread}) u) h (owner, home, sweeps)
WHERE pg_has_role(owner, 'USAGE') GROUP BY owner, home
