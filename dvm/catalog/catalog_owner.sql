-- This runs under the client's own search_path.
SELECT (SELECT nspowner FROM pg_catalog.pg_namespace WHERE nspname OPERATOR(pg_catalog.=) 'freshet'),
       CASE WHEN pg_catalog.has_schema_privilege(pg_catalog.to_regnamespace('freshet'), 'USAGE')
            THEN pg_catalog.to_regproc('freshet.format_${format}') IS NOT NULL END,
       ${expression}, pg_catalog.to_regnamespace('freshet') IS NOT NULL
