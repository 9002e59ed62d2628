-- This runs under the client's own search_path.
SELECT n.nspowner, r.rolsuper,
       EXISTS (SELECT FROM pg_catalog.pg_proc p
               WHERE p.proname OPERATOR(pg_catalog.=) 'format'
                 AND p.pronamespace OPERATOR(pg_catalog.=) n.oid)
FROM pg_catalog.pg_namespace n JOIN pg_catalog.pg_roles r ON r.oid OPERATOR(pg_catalog.=) n.nspowner
WHERE n.nspname OPERATOR(pg_catalog.=) 'freshet'
