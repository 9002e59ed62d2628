-- Each trigger that a capture should have: its definition, and whether it is there as it should be. Then the same
-- for disarming those that it has and should not.
--
-- Statement triggers are far cheaper for bulk writes, but a write can go around them in a hierarchy,
-- and a subscription does not fire them. Only a table's owner may make a trigger fire for a replica.
-- A partition can do without its TRUNCATE trigger, as the fingerprint shows its new file.
WITH source AS (
    SELECT oid, relkind, relkind = 'r' AND NOT EXISTS (
               SELECT FROM pg_inherits WHERE c.oid IN (inhrelid, inhparent)) AS stands_alone
    FROM pg_class c WHERE oid = ${source:L}::oid),
wanted AS (
    SELECT m.oid::regclass AS member, 'freshet_' || left(md5(${capture:L}), 8) || '_' || t.name AS name,
           t.name = 'truncate' AS truncates, t.event, t.options,
           s.relkind = 'p' AND m.oid <> s.oid AND NOT ${immediate} AS is_optional,
           has_table_privilege(m.oid, 'TRIGGER') AND has_schema_privilege(m.relnamespace, 'USAGE') AS is_allowed,
           CASE WHEN pg_has_role(m.relowner, 'USAGE') THEN t.firing ELSE 'O' END AS firing
    FROM source s JOIN pg_class m
        ON m.oid = ANY (CASE WHEN ${only} THEN ARRAY[s.oid] ELSE freshet.descendants(ARRAY[s.oid]) END),
    LATERAL (VALUES
        ('truncate', 'TRUNCATE', 'FOR EACH STATEMENT', 'A', true),
        ('insert', 'INSERT', 'REFERENCING NEW TABLE new_rows FOR EACH STATEMENT', 'O', stands_alone),
        ('update', 'UPDATE', 'REFERENCING OLD TABLE old_rows NEW TABLE new_rows FOR EACH STATEMENT', 'O',
         stands_alone),
        ('delete', 'DELETE', 'REFERENCING OLD TABLE old_rows FOR EACH STATEMENT', 'O', stands_alone),
        ('replica', 'INSERT OR UPDATE OR DELETE', 'FOR EACH ROW', 'R',
         stands_alone AND pg_has_role(m.relowner, 'USAGE')),
        -- A partitioned table hands this one down by itself, and holds no rows of its own.
        ('row', 'INSERT OR UPDATE OR DELETE', 'FOR EACH ROW', 'A',
         NOT stands_alone AND (s.relkind <> 'p' OR m.oid = s.oid AND NOT ${only}))
    ) t (name, event, options, firing, applies)
    WHERE applies),
present AS (
    SELECT tgrelid, tgname, tgenabled, tgparentid, tgtype, tgfoid FROM pg_trigger
    WHERE tgfoid = to_regproc(${capture:L}) AND NOT freshet.is_disarmed(tgqual)),
unwanted AS (
    SELECT * FROM present
    WHERE tgparentid = 0 AND tgtype <> 32 AND (tgrelid, tgname) NOT IN (SELECT member::oid, name FROM wanted))
SELECT definition, in_place, truncates,
       to_regproc(${capture:L}) IS NULL
       OR EXISTS (SELECT FROM unwanted WHERE NOT has_table_privilege(tgrelid, 'TRIGGER')) AS must_start_anew,
       is_optional, is_allowed
FROM (SELECT format('CREATE OR REPLACE TRIGGER %I AFTER %s ON %s %s EXECUTE FUNCTION %s();', name, event,
                    member, options, ${capture:L})
             || CASE WHEN firing = 'O' THEN ''
                     ELSE format(' ALTER TABLE %s ENABLE %s TRIGGER %I;', member,
                                 CASE firing WHEN 'A' THEN 'ALWAYS' ELSE 'REPLICA' END, name) END AS definition,
             (member::oid, name, firing) IN (SELECT tgrelid, tgname::text, tgenabled::text FROM present)
             AND (name, false) NOT IN (SELECT tgname::text, tgenabled = first FROM (
                     SELECT *, first_value(tgenabled) OVER (PARTITION BY tgname ORDER BY tgparentid) AS first
                     FROM present WHERE tgtype & 1 = 1) r WHERE tgparentid <> 0) AS in_place,
             truncates, is_optional, is_allowed, member::oid, name
      FROM wanted
      UNION ALL
      SELECT freshet.disarm_statement(tgname, tgrelid, tgfoid), false, false, false, true, tgrelid, tgname
      FROM unwanted WHERE NOT EXISTS (SELECT FROM unwanted WHERE NOT has_table_privilege(tgrelid, 'TRIGGER'))) t
ORDER BY is_optional, member, truncates DESC, name
