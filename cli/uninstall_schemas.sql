-- Freshet's schemas and stream tables, found without running or reading anything of theirs.
schemas AS (
    SELECT oid, nspname, nspowner, nspname <> 'freshet' AS is_owner_schema FROM pg_namespace n
    WHERE nspname = 'freshet'
          AND EXISTS (SELECT FROM pg_proc WHERE pronamespace = n.oid AND proname ~ '^format_\d+$')
       OR nspname LIKE 'freshet\_%'
          AND EXISTS (SELECT FROM pg_class
                      WHERE (relname, relnamespace, relkind, relnatts) = ('creating', n.oid, 'v', 0))
       OR nspname LIKE 'freshet\_%#mail'),
triggers AS (
    SELECT tgname, tgrelid::regclass AS relation, relowner, relkind, proname, s.nspname
    FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid JOIN schemas s ON s.oid = pronamespace
    JOIN pg_class c ON c.oid = tgrelid
    WHERE tgname LIKE 'freshet\_%' AND tgname <> 'freshet_ignore' AND tgparentid = 0)
