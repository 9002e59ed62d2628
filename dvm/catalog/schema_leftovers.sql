-- What compiling leaves behind, because removing it takes a lock that a dump or a reader may hold: replaced stages
-- and indexes, and triggers that are disarmed or on a table that has left a source. Only a table's owner may drop
-- a trigger.
CREATE VIEW freshet.removals AS
    SELECT owner, owner_schema, statements FROM (SELECT * FROM freshet.programs WHERE replaced <> '{}' OFFSET 0) p,
         freshet.drop_statements(ARRAY(SELECT relation FROM freshet.compiled_relations(owner_schema, prefix)
                                       WHERE relation = ANY (replaced))) statements
    WHERE statements IS NOT NULL AND cluster_id = (SELECT freshet.cluster_id())
    UNION ALL
    SELECT owner, owner_schema, freshet.drop_statement('pg_class', index, 'RESTRICT')
    FROM freshet.programs p, freshet.obsolete_indexes(p) index WHERE cluster_id = (SELECT freshet.cluster_id())
    UNION ALL
    SELECT owner, owner_schema,
           string_agg(CASE WHEN owns THEN freshet.drop_statement('pg_trigger', t.oid, 'RESTRICT')
                           ELSE freshet.disarm_statement(tgname, tgrelid, tgfoid) END, '')
    FROM (SELECT owner, owner_schema, array_agg(t.oid) AS triggers,
                 freshet.inheritance_closure(ARRAY[source]) AS closure
          FROM (SELECT t.oid, tgrelid, tgqual, proowner AS owner, nspname AS owner_schema,
                       regexp_replace(proname, '#(capture|turn)$', '')::name AS name
                FROM pg_trigger t JOIN pg_proc f ON f.oid = tgfoid JOIN pg_namespace n ON n.oid = pronamespace
                WHERE tgparentid = 0 AND starts_with(tgname, 'freshet_') AND proname ~ '#(capture|turn)$' OFFSET 0) t
          JOIN freshet.logs USING (owner, owner_schema, name)
          WHERE cluster_id = (SELECT freshet.cluster_id()) AND (tgrelid <> source OR freshet.is_disarmed(tgqual))
          GROUP BY owner, owner_schema, name, source OFFSET 0) l
    CROSS JOIN unnest(triggers) found JOIN pg_trigger t ON t.oid = found JOIN pg_class c ON c.oid = tgrelid,
    pg_has_role(owner, relowner, 'USAGE') owns, freshet.is_disarmed(tgqual) is_disarmed
    WHERE (is_disarmed OR tgrelid <> ALL (closure)) AND has_schema_privilege(owner, relnamespace, 'USAGE')
      AND (owns OR NOT is_disarmed AND tgconstraint = 0 AND has_table_privilege(owner, tgrelid, 'TRIGGER'))
    GROUP BY owner, owner_schema, tgrelid;
