relkind <> 'm' OR EXISTS (
    -- A conversion that stopped halfway leaves it reading what was replaced.
    SELECT FROM pg_catalog.pg_rewrite r JOIN pg_catalog.pg_depend ON (classid, objid) = (r.tableoid, r.oid)
    WHERE ev_class = c.oid AND refobjid IN (${retired}))
