-- Each trigger that a capture should have: its definition, and whether it is there as it should be.
--
-- Statement triggers are far cheaper for bulk writes, but a write can go around them in a hierarchy,
-- and a subscription does not fire them. Only a table's owner may make a trigger fire for a replica.
WITH source AS (
    SELECT oid, relkind, relkind = 'r' AND NOT EXISTS (
               SELECT FROM pg_inherits WHERE c.oid IN (inhrelid, inhparent)) AS stands_alone
    FROM pg_class c WHERE oid = ${source:L}::oid),
wanted AS (
    SELECT m.oid::regclass AS member, 'freshet_' || left(md5(${capture:L}), 8) || '_' || t.name AS name,
           t.name = 'truncate' AS truncates, t.event, t.options,
           CASE WHEN pg_has_role(m.relowner, 'USAGE') THEN t.firing ELSE 'O' END AS firing
    FROM source s JOIN pg_class m
        ON m.oid = ANY (CASE WHEN ${only} THEN ARRAY[s.oid] ELSE freshet.members(ARRAY[s.oid]) END),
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
    SELECT tgrelid, tgname, tgenabled, tgparentid FROM pg_trigger WHERE tgfoid = to_regproc(${capture:L}))
SELECT format('CREATE OR REPLACE TRIGGER %I AFTER %s ON %s %s EXECUTE FUNCTION %s();', name, event,
              member, options, ${capture:L})
       || CASE WHEN firing = 'O' THEN ''
               ELSE format(' ALTER TABLE %s ENABLE %s TRIGGER %I;', member,
                           CASE firing WHEN 'A' THEN 'ALWAYS' ELSE 'REPLICA' END, name) END,
       EXISTS (SELECT FROM present WHERE (tgrelid, tgname) = (member, name))
       AND NOT EXISTS (SELECT FROM present WHERE tgname = name AND tgenabled::text <> firing
                                             AND (tgrelid = member OR tgparentid <> 0)) AS in_place,
       truncates,
       to_regproc(${capture:L}) IS NULL
       OR EXISTS (SELECT FROM present WHERE tgparentid = 0
                  AND (tgrelid, tgname) NOT IN (SELECT member::oid, name FROM wanted)) AS must_start_anew
FROM wanted ORDER BY member::oid, truncates DESC, name
