-- What would be lost with Freshet's schemas, and what the caller has no right to remove.
WITH ${schemas},
contents AS (
    SELECT s.*, d.classid, d.objid, coalesce(relname, proname, typname) AS name,
           coalesce(relowner, proowner, typowner) AS owner
    FROM schemas s JOIN pg_depend d ON (refclassid, refobjid) = ('pg_namespace'::regclass, s.oid)
    LEFT JOIN pg_class c ON (d.classid, d.objid) = (c.tableoid, c.oid)
    LEFT JOIN pg_proc p ON (d.classid, d.objid) = (p.tableoid, p.oid)
    LEFT JOIN pg_type t ON (d.classid, d.objid) = (t.tableoid, t.oid)
    WHERE deptype = 'n' AND classid <> 'pg_trigger'::regclass),
-- The catalog's script names all that it makes, but for what has one of our separators in its name.
known AS (SELECT DISTINCT m[1] = 'freshet' AS in_catalog, m[2] AS name
          FROM regexp_matches(${script:L}, '(freshet|%(?:\d\$)?I)\.(\w+)', 'g') m),
users AS MATERIALIZED (
    SELECT DISTINCT d.classid, d.objid, d.objsubid
    FROM (SELECT classid, objid FROM contents
          UNION ALL
          SELECT 'pg_type'::regclass, unnest(ARRAY[t.oid, typarray])
          FROM pg_type t JOIN schemas s ON s.oid = typnamespace) o
    JOIN pg_depend d ON (refclassid, refobjid) = (o.classid, o.objid)
    WHERE deptype = 'n')
SELECT format('%s is in schema %I, and is not Freshet''s.', pg_describe_object(classid, objid, 0), nspname)
FROM contents c
WHERE NOT (is_owner_schema AND coalesce(name, '') ~ '[$#]|^(in|out)box$')
  -- The names in a catalog of another format are not known, so there its owner's objects count.
  AND NOT (NOT is_owner_schema AND owner IS NOT DISTINCT FROM nspowner
           AND NOT EXISTS (SELECT FROM known k JOIN contents f USING (name) WHERE name ~ '^format_\d+$'))
  AND NOT EXISTS (SELECT FROM known k WHERE k.name = c.name AND in_catalog <> is_owner_schema)
UNION
SELECT format('%s depends on an object of Freshet''s.', pg_describe_object(classid, objid, objsubid))
FROM users, pg_identify_object(classid, objid, objsubid) i,
     pg_identify_object_as_address(classid, objid, objsubid) a
WHERE coalesce((parse_ident(i.schema))[1], a.object_names[1]) NOT IN (SELECT nspname FROM schemas)
  AND coalesce(i.schema, a.object_names[1]) !~ '^pg_temp'
  AND NOT (a.type = 'trigger' AND a.object_names[3] LIKE 'freshet\_%')
UNION
SELECT format('Schema %I belongs to role %s, whose rights role %I lacks.', nspname, nspowner::regrole,
              current_user)
FROM schemas WHERE NOT pg_has_role(nspowner, 'USAGE')
UNION
SELECT format('Stream table %s belongs to role %s, whose rights role %I lacks.', relation,
              relowner::regrole, current_user)
FROM triggers WHERE tgname = 'freshet_guard' AND NOT pg_has_role(relowner, 'USAGE')
ORDER BY 1
