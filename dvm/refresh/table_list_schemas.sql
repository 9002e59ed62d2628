-- Each home that the scheduler can tidy, and whether it needs more than trimming.
SELECT owner, home, bool_or(sweeps)
FROM (SELECT owner, home, false FROM freshet.definitions
      UNION ALL SELECT owner, home, true FROM (${leftovers}) l
      UNION ALL SELECT owner, home, true FROM (${unprepared}) p
      UNION ALL SELECT owner, schema, true FROM freshet.persistence_changes WHERE owner = freshet.home_owner(schema)
      UNION ALL SELECT owner, home, is_old FROM (${unread}) u) h (owner, home, sweeps)
GROUP BY owner, home HAVING CASE WHEN owner = freshet.home_owner(home) THEN pg_has_role(owner, 'USAGE') END
