-- What is known of schema freshet without running anything in it. Its comment names the role that
-- installed it, so another owner means a restore with --no-owner.
SELECT (SELECT max(substring(proname FROM '^format_(\d{1,6})$')::integer) FROM pg_proc
        WHERE pronamespace = n.oid) AS format,
       rolsuper OR rolname = current_user AS is_trusted,
       obj_description(n.oid, 'pg_namespace') IS DISTINCT FROM
           'The catalog of stream tables, installed by ' || rolname AS has_changed_hands,
       pg_has_role(nspowner, 'USAGE') AS is_ours_to_take, rolname,
       (SELECT concat(count(*), ' ', sum(hashtext(xmin::text)))
        FROM (SELECT xmin FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't'
              UNION ALL SELECT xmin FROM pg_proc WHERE oid >= 16384
              UNION ALL SELECT xmin FROM pg_namespace) c) AS stamp
FROM pg_namespace n JOIN pg_roles r ON r.oid = nspowner WHERE nspname = 'freshet'
