-- The source's key log if it has one, or else a name for it. One that came with a restore is reused.
WITH logs AS (
    SELECT name, source FROM freshet.logs
    WHERE (owner_schema, cluster_id) = (${owner_schema:L}, freshet.cluster_id()) AND capture = 'proxy'
      AND pg_get_userbyid(owner) = current_user AND freshet.relation_in(owner_schema, name || '#log') IS NOT NULL)
SELECT coalesce(known.name::text, (
           SELECT name FROM generate_series(1, 100000) n,
                concat(freshet.short_name(concat(nullif(nspname, 'public') || '_', relname)),
                       '_' || nullif(n, 1), '#keys') name
           WHERE name NOT IN (SELECT logs.name FROM logs) LIMIT 1)) AS name,
       known.name IS NOT NULL AS known
FROM pg_class c JOIN pg_namespace s ON s.oid = c.relnamespace LEFT JOIN logs known ON known.source = c.oid
WHERE c.oid = ${source:L}::oid
