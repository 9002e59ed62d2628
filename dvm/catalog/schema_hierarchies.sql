-- Partitions and inheritance, as the snapshot shows them. None of this locks a table.

-- The sources with all their partitions and children. A recursive query would expect each partition to have as many
-- children as its parent, and spend tens of milliseconds on a hash table for them.
CREATE FUNCTION freshet.descendants(sources oid[]) RETURNS oid[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    tree oid[];
    level oid[] := sources;
BEGIN
    WHILE level <> '{}' LOOP
        tree := tree || level;
        level := ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = ANY (level));
    END LOOP;
    RETURN ARRAY(SELECT DISTINCT unnest(tree) ORDER BY 1);
END $$;

-- Those, and every table through which a statement can write to one.
CREATE FUNCTION freshet.inheritance_closure(sources oid[]) RETURNS oid[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(WITH RECURSIVE tree(node) AS (
                     SELECT unnest(freshet.descendants(sources))
                     UNION
                     SELECT c.* FROM tree,
                         LATERAL (SELECT inhparent FROM pg_inherits WHERE inhrelid = node OFFSET 0) c)
                 SELECT node FROM tree ORDER BY 1);
END $$;

-- The partitions, at any depth, that a query of a partitioned table reads. One that is half detached
-- is not among them, although its writes are still logged.
CREATE FUNCTION freshet.partitions(source oid) RETURNS TABLE (relation oid, is_leaf boolean) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE tree(node, kind) AS (
        SELECT oid, relkind FROM pg_class WHERE oid = source
        UNION ALL
        SELECT c.* FROM tree, LATERAL (
            SELECT inhrelid, (SELECT relkind FROM pg_class WHERE oid = inhrelid) FROM pg_inherits
            WHERE inhparent = node AND NOT inhdetachpending OFFSET 0) c
        WHERE kind = 'p')
    SELECT node, kind <> 'p' FROM tree WHERE node <> source;
END $$;

-- Whether a default range partition of these sources, at any depth, may have rows: see dvm/codegen/pruning.c.
CREATE FUNCTION freshet.has_default_range_rows(sources regclass[]) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN EXISTS (SELECT FROM (SELECT partdefid FROM pg_partitioned_table
                                WHERE partstrat = 'r' AND partdefid <> 0
                                  AND ARRAY(SELECT pg_partition_ancestors(partrelid)) && sources OFFSET 0) t,
                               pg_partition_tree(partdefid)
                   WHERE pg_relation_size(relid) > 0);
END $$;

-- Whether a trigger was replaced by one that never fires. Dropping it would have locked readers out.
CREATE FUNCTION freshet.is_disarmed(condition pg_node_tree) RETURNS boolean LANGUAGE sql STABLE
RETURN starts_with(condition::text, '{CONST ') IS TRUE;

CREATE FUNCTION freshet.disarm_statement(name name, relation regclass, routine regproc) RETURNS text
LANGUAGE sql STABLE
RETURN format('CREATE OR REPLACE TRIGGER %I AFTER TRUNCATE ON %s WHEN (false) EXECUTE FUNCTION %s();',
              name, relation, routine);

-- Whether the caller's capture of a partitioned table covers all its partitions, whoever made them, and can serve
-- a query of these views with no right to put triggers on them. Logging one more column needs a way to lock them.
CREATE FUNCTION freshet.captures_partitions(source oid, views oid[]) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_class c JOIN pg_trigger t ON tgrelid = c.oid AND tgparentid = 0 AND tgtype & 1 = 1
        JOIN pg_proc f ON f.oid = tgfoid AND proname LIKE '%#capture' AND pg_get_userbyid(proowner) = current_user
        JOIN pg_proc a ON (a.proname, a.pronamespace) = ((left(f.proname, -7) || 'columns')::name, f.pronamespace)
        WHERE c.oid = source AND relkind = 'p'
          AND NOT EXISTS (
              SELECT unnest(freshet.descendants(ARRAY[source]))
              EXCEPT SELECT tgrelid FROM pg_trigger
              WHERE tgfoid = f.oid AND tgname = t.tgname
                AND tgenabled::text = CASE WHEN pg_has_role(c.relowner, 'USAGE') THEN 'A' ELSE 'O' END)
          AND (has_table_privilege(source, 'UPDATE, DELETE, TRUNCATE') OR NOT EXISTS (
              SELECT refobjsubid FROM pg_rewrite r JOIN pg_depend ON (classid, objid) = (r.tableoid, r.oid)
              WHERE ev_class = ANY (views) AND (refclassid, refobjid) = (c.tableoid, source) AND refobjsubid > 0
              EXCEPT SELECT refobjsubid FROM pg_depend
              WHERE (classid, objid, refclassid, refobjid) = (a.tableoid, a.oid, c.tableoid, source))));
END $$;
