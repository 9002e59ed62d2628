-- The logs that capture more than is read, with the columns that are read, or NULL if none is.
-- A restore brings logs with no row in freshet.logs, and those are left for their tables to claim.
-- A row with no name stands for an owner schema's freshet.removals.
SELECT l.owner_schema, l.name, l.source, (SELECT oid::regclass FROM pg_class WHERE oid = l.source) AS "table",
       CASE WHEN r.is_read THEN array_to_string(wanted, ' ') END AS wanted, l.capture,
       l.immediate AND NOT coalesce(r.immediate, false) AS is_left_immediate,
       quote_ident(l.owner_schema)::regnamespace::oid AS schema_oid,
       l.changed_at < clock_timestamp() - interval '1 minute' OR NOT has_source AS is_old, l.owner
FROM freshet.logs l
LEFT JOIN (SELECT owner, owner_schema, log AS name, true AS is_read,
                  bool_or(effective_mode = 'immediate') AS immediate,
                  array_agg(DISTINCT c) AS columns
           FROM freshet.programs, unnest(logs) log LEFT JOIN unnest(log_columns) c ON true
           GROUP BY 1, 2, 3) r USING (owner, owner_schema, name),
LATERAL (SELECT ARRAY(SELECT c FROM unnest(l.columns) c WHERE l.name || '.' || c = ANY (r.columns)),
                freshet.function_in(l.owner_schema, l.name || '#columns') IS NOT NULL
        ) s (wanted, has_source)
WHERE l.cluster_id = freshet.cluster_id() AND freshet.relation_in(l.owner_schema, l.name || '#log') IS NOT NULL
  AND (r.is_read IS NULL OR has_source AND (wanted <> l.columns OR l.immediate AND NOT r.immediate))
UNION ALL
SELECT DISTINCT owner_schema, NULL::name, NULL::oid, NULL::regclass, NULL, NULL, false, NULL::oid, true, owner
FROM freshet.removals
