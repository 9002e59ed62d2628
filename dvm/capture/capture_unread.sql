-- The logs that capture more than is read, with the columns that are read, or NULL if none is.
-- A restore brings logs with no row in freshet.logs, and those are left for their tables to claim.
-- A row with no name stands for a home's freshet.removals.
SELECT l.home, l.name, l.source, (SELECT oid::regclass FROM pg_class WHERE oid = l.source) AS "table",
       CASE WHEN r.is_read THEN array_to_string(wanted, ' ') END AS wanted, l.keyed,
       l.immediate AND NOT coalesce(r.immediate, false) AS has_idle_turns,
       quote_ident(l.home)::regnamespace::oid AS home_oid,
       l.changed_at < clock_timestamp() - interval '1 minute' OR NOT has_source AS is_old, l.owner
FROM freshet.logs l
LEFT JOIN (SELECT owner, home, log AS name, true AS is_read,
                  bool_or(effective_mode = 'immediate') AS immediate,
                  array_agg(DISTINCT c) AS columns
           FROM freshet.programs, unnest(logs) log LEFT JOIN unnest(log_columns) c ON true
           GROUP BY 1, 2, 3) r USING (owner, home, name),
LATERAL (SELECT ARRAY(SELECT c FROM unnest(l.columns) c WHERE l.name || '.' || c = ANY (r.columns)),
                NOT l.keyed AND freshet.function_in(l.home, l.name || '#columns') IS NOT NULL
        ) s (wanted, has_source)
WHERE l.witness = freshet.witness() AND freshet.relation_in(l.home, l.name || '#log') IS NOT NULL
  AND (r.is_read IS NULL OR has_source AND (wanted <> l.columns OR l.immediate AND NOT r.immediate))
UNION ALL
SELECT DISTINCT home, NULL::name, NULL::oid, NULL::regclass, NULL, false, false, NULL::oid, true, owner
FROM freshet.removals
