-- A publication FOR ALL TABLES would send Freshet's hidden tables to subscribers that lack them, and
-- so stop those. No publication takes an unlogged table, so they are unlogged while such a one exists.
-- They hold no definition. A crash then costs the history, and a recomputation of each stream table.

CREATE FUNCTION freshet.is_published() RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_publication WHERE puballtables);

-- The hidden tables that must become unlogged, or logged again, and the statements for that. A comment
-- tells those that are unlogged for this reason from those that always are.
CREATE VIEW freshet.persistence_changes AS
    SELECT c.oid::regclass AS relation, nspname AS schema, relowner AS owner, c.xmin AS altered_in,
           format('ALTER TABLE %1$I.%2$I SET %3$s; COMMENT ON TABLE %1$I.%2$I IS %4$L', nspname, relname,
                  CASE relpersistence WHEN 'p' THEN 'UNLOGGED' ELSE 'LOGGED' END,
                  CASE relpersistence WHEN 'p' THEN reason END) AS statement
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
         (VALUES ('Unlogged while a publication of all tables exists')) r (reason)
    WHERE relkind = 'r' AND nspname ~ '^freshet($|_)'
      AND CASE WHEN (SELECT freshet.is_published()) THEN relpersistence = 'p'
               ELSE relpersistence = 'u' AND obj_description(c.oid, 'pg_class') = reason END
      AND (nspname = 'freshet' OR freshet.relation_in(regexp_replace(nspname, '#mail$', ''), 'creating') IS NOT NULL
                                  AND (nspname ~ '#mail$' OR relname ~ '[$#]|^errors$'))
      AND c.oid NOT IN (SELECT prrelid FROM pg_publication_rel);

-- For the tables that the caller has just made in a schema, before they get a row.
CREATE FUNCTION freshet.unpublish_new(in_schema name) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    change text;
BEGIN
    IF freshet.is_published() THEN
        FOR change IN SELECT statement FROM freshet.persistence_changes
                      WHERE schema = in_schema AND pg_get_userbyid(owner) = current_user
                        AND age(altered_in) <= 0 AND pg_relation_size(relation) = 0
        LOOP
            EXECUTE change;
        END LOOP;
    END IF;
END $$;

-- Makes one change if its locks can be had at once, so that writers wait for one table at most.
-- The table is rewritten and looks empty to older snapshots, so the refreshes that use it are kept out.
CREATE FUNCTION freshet.change_persistence(target regclass) RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    -- A query of its own, since the table may be one that it reads.
    script text := (
        SELECT concat((SELECT format('LOCK %s IN EXCLUSIVE MODE;', string_agg(freshet.object_name(d, 'lock'), ', '))
                       FROM freshet.definitions d JOIN freshet.programs p USING (owner, owner_schema, prefix)
                       WHERE (d.owner, owner_schema) = (c.owner, schema) AND target = ANY (objects)
                       HAVING count(*) > 0),
                      statement)
        FROM freshet.persistence_changes c WHERE relation = target AND pg_get_userbyid(owner) = current_user);
BEGIN
    RETURN CASE WHEN script IS NOT NULL THEN freshet.when_unlocked('{}', ARRAY[script], '0') END;
END $$;
