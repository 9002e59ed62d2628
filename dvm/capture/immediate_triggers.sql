-- For each trigger that immediate stream tables need on a source, the statements that put it in place, or NULL.
--
-- A statement fires only those of the table that it names, so they go on every table through which
-- the source can be written. Their names make them fire after the capture's. Without a transition
-- table, a cascade can fire AFTER more often than BEFORE. A subscription fires no statement trigger,
-- and its changes are applied when it commits, by the one event that its first row queues. Where it
-- has switched to the table's owner, the server forbids such an event, and the scheduler applies them.
-- The WHEN clauses keep them from firing while the owner schema or the catalog is renamed, and make them go
-- if the catalog does.
WITH wanted AS (
    SELECT m.oid::regclass AS member, 'freshet_z' || left(md5(${function:L}), 8) || '_' || t.name AS name,
           t.kind, t.event, t.options, t.condition,
           CASE WHEN pg_has_role(m.relowner, 'USAGE') THEN t.firing ELSE 'O' END AS firing
    FROM pg_class m, LATERAL (VALUES
        ('before', '', 'BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE', 'FOR EACH STATEMENT', '', 'A', true),
        ('insert', '', 'AFTER INSERT', 'REFERENCING NEW TABLE new_rows FOR EACH STATEMENT', '', 'A', true),
        ('update', '', 'AFTER UPDATE', 'REFERENCING NEW TABLE new_rows FOR EACH STATEMENT', '', 'A', true),
        ('delete', '', 'AFTER DELETE', 'REFERENCING OLD TABLE old_rows FOR EACH STATEMENT', '', 'A', true),
        ('truncate', '', 'AFTER TRUNCATE', 'FOR EACH STATEMENT', '', 'A', true),
        ('replica', 'CONSTRAINT', 'AFTER INSERT OR UPDATE OR DELETE',
         'DEFERRABLE INITIALLY DEFERRED FOR EACH ROW',
         format(' AND CASE WHEN current_user <> session_user OR current_setting(%1$L, true) = ''on'' THEN false'
                ' ELSE set_config(%1$L, ''on'', true) = ''on'' END',
                freshet.queued_setting(${owner_schema:L}, ${log:L})),
         'R', m.relkind = 'r' AND pg_has_role(m.relowner, 'USAGE'))
    ) t (name, kind, event, options, condition, firing, applies)
    WHERE m.oid = ANY (freshet.inheritance_closure(ARRAY[${source:L}::oid])) AND applies),
present AS (
    SELECT tgrelid, tgname, tgenabled::text FROM pg_trigger
    WHERE tgfoid = to_regproc(${function:L}) AND NOT freshet.is_disarmed(tgqual))
SELECT nullif(concat(
    CASE WHEN tgname IS NULL THEN format(
        'CREATE %s TRIGGER %I %s ON %s %s WHEN (%6$L::regnamespace = to_regnamespace(%6$L)'
        ' AND ''freshet''::regnamespace = to_regnamespace(''freshet'')%7$s) EXECUTE FUNCTION %8$s();',
        coalesce(nullif(kind, ''), 'OR REPLACE'), name, event, member, options, quote_ident(${owner_schema:L}),
        condition, ${function:L}) END,
    CASE WHEN firing <> 'O' AND firing IS DISTINCT FROM tgenabled THEN format(
        ' ALTER TABLE %s ENABLE %s TRIGGER %I;', member, CASE firing WHEN 'A' THEN 'ALWAYS' ELSE 'REPLICA' END, name)
    END), '')
FROM wanted LEFT JOIN present
    ON (tgrelid, tgname::text) = (member::oid, name) AND (tgenabled = firing OR kind = 'CONSTRAINT')
ORDER BY member::oid, name
