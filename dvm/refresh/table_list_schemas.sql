-- Each owner schema that the scheduler can clean up, and whether it needs more than trimming.
SELECT owner, owner_schema, bool_or(sweeps)
FROM (SELECT owner, owner_schema, false FROM freshet.definitions
      UNION ALL SELECT owner, owner_schema, true FROM (${leftovers}) l
      UNION ALL SELECT owner, owner_schema, true FROM (${unprepared}) p
      UNION ALL SELECT owner, schema, true FROM freshet.persistence_changes WHERE owner = freshet.owner_of(schema)
      UNION ALL SELECT owner, owner_schema, is_old FROM (${unread}) u) h (owner, owner_schema, sweeps)
GROUP BY owner, owner_schema
HAVING CASE WHEN owner = freshet.owner_of(owner_schema) THEN pg_has_role(owner, 'USAGE') END
