-- The logs that capture more than is read, with the columns that are read, or NULL if none is.
-- A restore brings logs with no row in freshet.logs, and those are left for their tables to claim.
SELECT l.home, l.name, l.source, (SELECT oid::regclass FROM pg_class WHERE oid = l.source) AS "table",
       CASE WHEN is_read THEN array_to_string(wanted, ' ') END AS wanted,
       l.changed_at < clock_timestamp() - interval '1 minute' OR NOT has_source AS is_old, l.owner
FROM freshet.logs l,
LATERAL (SELECT EXISTS (SELECT FROM freshet.programs p
                        WHERE (p.owner, p.home) = (l.owner, l.home) AND l.name = ANY (p.logs)),
                ARRAY(SELECT c FROM unnest(l.columns) c WHERE EXISTS (
                          SELECT FROM freshet.programs p WHERE (p.owner, p.home) = (l.owner, l.home)
                             AND l.name || '.' || c = ANY (p.log_columns))),
                freshet.function_in(l.home, l.name || '#columns') IS NOT NULL
        ) r (is_read, wanted, has_source)
WHERE l.witness = freshet.witness() AND freshet.relation_in(l.home, l.name || '#log') IS NOT NULL
  AND (NOT is_read OR has_source AND wanted <> l.columns)
