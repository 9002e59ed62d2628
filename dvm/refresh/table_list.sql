SELECT summary.*, (p.tracked AND NOT p.polled) IS NOT FALSE AS tracked,
       coalesce(p.effective_mode, d.refresh_mode) <> 'full' AS incremental,
       freshet.keeps_own_schedule(d, p) AS keeps_own_schedule, p.uses_clock,
       freshet.relies_on_proxy(d, p) AS by_proxy,
       pg_has_role(d.owner, 'USAGE') AND freshet.breakage(d) IS NULL AS served,
       array_to_string(p.sources, ' ') AS sources,
       format('stream table %s in database %s is broken: ', summary.name, current_database())
           || freshet.breakage(d) AS complaint,
       coalesce(freshet.risk(p), -1) AS risk
FROM freshet.definitions d CROSS JOIN freshet.summarize(d) summary
LEFT JOIN freshet.programs p
    ON (p.owner, p.owner_schema, p.prefix, p.cluster_id)
        = (d.owner, d.owner_schema, d.prefix, (SELECT freshet.cluster_id()))
ORDER BY summary.oid
