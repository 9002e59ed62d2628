-- What the atlas is made from. Uses are letters: read, call, insert, update, update of a key, delete.
WITH relations AS MATERIALIZED (
    SELECT * FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'f')
       AND relnamespace NOT IN (SELECT oid FROM pg_namespace WHERE nspname = 'freshet'
                                   OR nspname IN (SELECT home FROM freshet.definitions))),
routines AS MATERIALIZED (
    SELECT p.*, lanname FROM pg_proc p JOIN pg_language l ON l.oid = prolang
    WHERE p.oid >= 16384 AND (lanname NOT IN ('c', 'internal') OR prosqlbody IS NOT NULL)
      AND pronamespace NOT IN (SELECT oid FROM pg_namespace WHERE nspname = 'freshet'
                                  OR nspname IN (SELECT home FROM freshet.definitions))),
sources AS MATERIALIZED (
    SELECT c.oid, c.relname, p.stream_table, source,
           CASE WHEN source <> ALL (p.shadowed) OR d.capture <> 'proxy' THEN 'logged'
                WHEN EXISTS (SELECT FROM freshet.logs l
                             WHERE (l.owner, l.home, l.source) = (p.owner, p.home, s.source)
                               AND keyed AND name = ANY (p.logs)) THEN 'keyed'
                ELSE 'compared' END AS kind
    FROM freshet.programs p JOIN freshet.definitions d USING (owner, home, stem),
         unnest(p.sources) s (source), unnest(freshet.members(ARRAY[source])) member
    JOIN pg_class c ON c.oid = member
    WHERE p.tracked AND p.witness = freshet.witness()),
keys AS MATERIALIZED (
    SELECT DISTINCT relname, ARRAY(SELECT attname FROM pg_attribute
                                   WHERE attrelid = source AND attnum = ANY (indkey[0:indnkeyatts - 1])
                                   ORDER BY attnum) AS columns
    FROM sources JOIN pg_index ON indrelid = source AND indisprimary WHERE kind = 'keyed'),
-- A statement could mean any table of the name. RETURNING must change nothing on each of them.
namesakes AS MATERIALIZED (SELECT * FROM relations WHERE relname IN (SELECT relname FROM keys))
SELECT * FROM (
    SELECT 'source' AS kind, relname::text AS name, kind AS uses,
           stream_table::text AS other, '' AS other_uses
    FROM sources
    UNION
    SELECT 'key', relname, n::text, name, '' FROM keys k, unnest(columns) WITH ORDINALITY c (name, n)
    WHERE (SELECT count(*) FROM keys WHERE relname = k.relname) = 1 AND NOT EXISTS (
        SELECT FROM namesakes c, unnest(freshet.members(ARRAY[c.oid])) member
        JOIN pg_class m ON m.oid = member
        WHERE c.relname = k.relname AND (m.relkind IN ('v', 'f') OR c.relrowsecurity OR c.relhasrules))
    UNION
    SELECT 'moving key', relname, '', '', '' FROM namesakes c, freshet.members(ARRAY[c.oid]) members
    WHERE EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY (members) AND tgtype & 19 = 19)
       OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '')
    UNION
    SELECT 'blind', relname, '', login.rolname, '' FROM namesakes c, pg_roles r, pg_roles login
    WHERE r.oid >= 16384 AND NOT has_table_privilege(r.oid, c.oid, 'SELECT')
      AND (has_any_column_privilege(r.oid, c.oid, 'INSERT, UPDATE')
           OR has_table_privilege(r.oid, c.oid, 'DELETE'))
      AND login.rolcanlogin AND pg_has_role(login.oid, r.oid, 'MEMBER')
    UNION
    SELECT 'routes', p.relname, 'iukd', c.relname, ''
    FROM pg_inherits JOIN relations p ON p.oid = inhparent JOIN relations c ON c.oid = inhrelid
    UNION
    SELECT 'leads', c.relname, e.uses, coalesce(o.relname, f.proname), e.other_uses
    FROM relations c JOIN pg_rewrite r ON ev_class = c.oid
    JOIN pg_depend ON (classid, objid) = (r.tableoid, r.oid) AND refobjid <> c.oid
    LEFT JOIN relations o ON (refclassid, refobjid) = ('pg_class'::regclass, o.oid)
    LEFT JOIN routines f ON (refclassid, refobjid) = ('pg_proc'::regclass, f.oid),
    LATERAL (VALUES ('riukd', 'c', f.oid IS NOT NULL),
                    ('r', 'r', o.oid IS NOT NULL AND ev_type = '1'),
                    ('iukd', 'ikd', o.oid IS NOT NULL)) e (uses, other_uses, applies)
    WHERE applies
    UNION
    SELECT 'leads', c.relname,
           concat(CASE WHEN tgtype & 4 > 0 THEN 'i' END, CASE WHEN tgtype & 16 > 0 THEN 'uk' END,
                  CASE WHEN tgtype & 40 > 0 THEN 'd' END), f.proname, 'c'
    FROM pg_trigger JOIN relations c ON c.oid = tgrelid JOIN routines f ON f.oid = tgfoid
    UNION
    SELECT 'leads', c.relname, 'iuk', f.proname, 'c'
    FROM pg_attrdef a JOIN relations c ON c.oid = adrelid
    JOIN pg_depend ON (classid, objid, refclassid) = (a.tableoid, a.oid, 'pg_proc'::regclass)
    JOIN routines f ON f.oid = refobjid
    UNION
    SELECT e.* FROM pg_constraint JOIN relations p ON p.oid = confrelid JOIN relations c ON c.oid = conrelid,
    LATERAL (SELECT 'leads', p.relname::text, 'd', c.relname::text,
                    CASE confdeltype WHEN 'c' THEN 'd' ELSE 'k' END
             WHERE confdeltype IN ('c', 'n', 'd')
             UNION ALL
             SELECT 'leads', p.relname,
                    CASE WHEN p.relhassubclass
                              OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = p.oid AND tgtype & 19 = 19)
                              OR EXISTS (SELECT FROM pg_attribute
                                         WHERE attrelid = p.oid AND attgenerated <> ''
                                           AND attnum = ANY (confkey))
                         THEN 'uk' ELSE 'k' END, c.relname, 'k'
             WHERE confupdtype IN ('c', 'n', 'd')
             UNION ALL
             SELECT 'referenced', p.relname, '', attname, '' FROM pg_attribute
             WHERE attrelid = p.oid AND attnum = ANY (confkey) AND confupdtype IN ('c', 'n', 'd')) e
    UNION ALL
    -- In another language, SQL is hidden in strings.
    SELECT 'body', proname, CASE provolatile WHEN 'v' THEN 'volatile' ELSE '' END,
           CASE WHEN lanname NOT IN ('sql', 'plpgsql') THEN 'EXECUTE'
                ELSE coalesce(pg_get_function_sqlbody(oid), prosrc) END, ''
    FROM routines
) facts ORDER BY kind, name, length(uses), uses, other
