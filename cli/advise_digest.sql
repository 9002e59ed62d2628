-- A digest of what the script would overwrite. It has no OID, so the script suits a copy of the database.
SELECT md5(concat(string_agg(fact, E'\n' ORDER BY fact COLLATE "C"))) FROM pg_class v, LATERAL (
    -- A view that it reads may be replaced already, and then has a suffix on the first 40 bytes of its name.
    SELECT regexp_replace(regexp_replace(pg_get_viewdef(v.oid), '_old_\d+|"', '', 'g'), '(\w{40})\w+', '\1', 'g')
    WHERE ${converts}
    UNION ALL
    SELECT pg_get_indexdef(indexrelid) FROM pg_index
    WHERE indrelid = v.oid AND indisvalid
      AND pg_get_expr(indexprs, indrelid) LIKE 'hash\_record\_extended(%' IS NOT TRUE
      AND pg_get_expr(indpred, indrelid) IS DISTINCT FROM '(''freshet''::text IS NOT NULL)'
    UNION ALL
    SELECT concat_ws(' ', attname, nullif(grantee, 0)::regrole, privilege_type, is_grantable)
    FROM (SELECT NULL, relacl UNION ALL SELECT attname, attacl FROM pg_attribute WHERE attrelid = v.oid)
         a (attname, acl),
         aclexplode(acl)
    WHERE grantee <> relowner
    UNION
    SELECT coalesce(pg_get_functiondef(f.oid), pg_get_viewdef(c.oid) || concat(c.reloptions),
                    nullif(concat(pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)), ''))
    FROM pg_depend LEFT JOIN pg_proc f ON (f.tableoid, f.oid) = (classid, objid) AND proname !~ '#'
    LEFT JOIN pg_policy p ON (p.tableoid, p.oid) = (classid, objid)
    LEFT JOIN pg_rewrite r ON (r.tableoid, r.oid) = (classid, objid)
    LEFT JOIN pg_class c ON c.oid = ev_class AND c.relkind = 'v' AND c.relnamespace::regnamespace::text !~ '^"?freshet_'
    WHERE (refclassid, refobjid, deptype) = (v.tableoid, v.oid, 'n')) f (fact)
WHERE v.oid = ${name:L}::regclass
