-- This runs under the client's own search_path.
-- An owner that has the caller's rights anyway gains nothing by having it run code.
SELECT nspowner, (SELECT rolname OPERATOR(pg_catalog.<>) CURRENT_USER
                         AND pg_catalog.pg_has_role(oid, CURRENT_USER, 'USAGE')
                         OR rolsuper FROM pg_catalog.pg_roles WHERE oid OPERATOR(pg_catalog.=) nspowner),
       CASE WHEN pg_catalog.has_schema_privilege('public', wanted, 'USAGE')
            THEN pg_catalog.to_regproc('freshet.format_${format}') IS NOT NULL END,
       ${expression}, wanted IS NOT NULL
FROM pg_catalog.to_regnamespace('freshet') wanted
LEFT JOIN pg_catalog.pg_namespace n ON n.oid OPERATOR(pg_catalog.=) wanted
