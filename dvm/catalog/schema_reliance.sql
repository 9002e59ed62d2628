-- Keeping a plan that relies on constraints right. One that leaves the catalog changes the schema hash: see
-- freshet.inspection(). This file has the ways in which rows can break a constraint that the catalog still lists.
--
-- A foreign key can be gone around, and its orphans stay. So its rows are checked when a plan first relies on it,
-- and again whenever its triggers were altered or the logs may lack a write. A replica's write shows in the logs.
-- After such a write or a failed check the key is `distrusted`, and the table is compiled again without it.

-- What the plan of one stream table may rely on.
-- An immediate table relies on no constraint, since its writers could not compile it again when one goes.
-- Between comparisons, the copy of a source that the proxy captures mixes moments, and only its key is unique.
-- Only a table's owner can have a replica's writes logged.
CREATE FUNCTION freshet.usable_constraints(stream_table oid, relation oid)
RETURNS TABLE (id text, kind text, columns smallint[], referenced oid, referenced_columns smallint[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    d freshet.definitions := freshet.find(stream_table);
    distrusted text[] := ((freshet.state(d)).g).distrusted;
BEGIN
    RETURN QUERY
    SELECT c.* FROM freshet.constraints(relation) c
    WHERE c.kind = 'index' OR d.refresh_mode <> 'immediate' AND CASE c.kind
        WHEN 'unique' THEN d.capture <> 'proxy' OR EXISTS (
            SELECT FROM pg_constraint WHERE (conrelid, contype) = (relation, 'p') AND conkey <@ c.columns)
        WHEN 'foreign key' THEN d.capture <> 'proxy' AND c.id <> ALL (coalesce(distrusted, '{}')) AND NOT EXISTS (
            SELECT FROM pg_class WHERE oid IN (relation, c.referenced) AND NOT pg_has_role(d.owner, relowner, 'USAGE'))
        ELSE true END;
END $$;

CREATE FUNCTION freshet.constrained_tables(ids text[]) RETURNS oid[] LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT DISTINCT split_part(unnest(ids), ' ', 1)::oid ORDER BY 1);

-- The rows of freshet.constraints() that have these ids.
CREATE FUNCTION freshet.find_constraints(ids text[])
RETURNS TABLE (relation oid, id text, kind text, columns smallint[], referenced oid, referenced_columns smallint[])
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT t, c.* FROM unnest(freshet.constrained_tables(ids)) t, freshet.constraints(t) c WHERE c.id = ANY (ids);
END;

CREATE FUNCTION freshet.foreign_key_ids(ids text[]) RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT id FROM unnest(ids) id WHERE split_part(id, ' ', 2) = 'foreign');

-- The row of pg_constraint that such an id stands for.
CREATE FUNCTION freshet.foreign_key_oid(id text) RETURNS oid LANGUAGE sql IMMUTABLE RETURN split_part(id, ' ', 4)::oid;

-- A query for the rows that break a foreign key.
CREATE FUNCTION freshet.orphans_query(key oid) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT format('SELECT FROM %s f WHERE %s AND NOT EXISTS (SELECT FROM %s p WHERE %s)',
                      conrelid::regclass, string_agg(format('num_nulls(f.%I) = 0', f.attname), ' AND '),
                      confrelid::regclass,
                      string_agg(format('p.%I OPERATOR(%s.%s) f.%I',
                                        p.attname, oprnamespace::regnamespace, oprname, f.attname), ' AND '))
        FROM pg_constraint c, unnest(conkey, confkey, conpfeqop) k (own, theirs, equals)
        JOIN pg_operator o ON o.oid = equals,
        LATERAL (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (conrelid, own)) f,
        LATERAL (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (confrelid, theirs)) p
        WHERE c.oid = key GROUP BY conrelid, confrelid);

-- Those of these constraints that the rows in this snapshot break. It reads their tables whole. The queries count
-- NULLs, as the server's planner would answer IS NULL from the constraint.
CREATE FUNCTION freshet.broken_constraints(ids text[]) RETURNS text[] LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = on AS $$
DECLARE
    c record;
    found_rows bigint;
    broken text[] := '{}';
BEGIN
    FOR c IN SELECT *, (SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
                        WHERE attrelid = relation AND attnum = ANY (columns)) AS names
             FROM freshet.find_constraints(ids) WHERE kind <> 'index'
    LOOP
        EXECUTE format('SELECT count(*) FROM (%s) x', CASE c.kind
            WHEN 'not null' THEN format('SELECT FROM %s WHERE num_nulls(%s) > 0', c.relation::regclass, c.names)
            WHEN 'unique' THEN format('SELECT FROM %s WHERE num_nulls(%s) = 0 GROUP BY %2$s HAVING count(*) > 1',
                                      c.relation::regclass, c.names)
            ELSE freshet.orphans_query(freshet.foreign_key_oid(c.id)) END)
        INTO found_rows;
        broken := broken || CASE WHEN found_rows > 0 THEN ARRAY[c.id] END;
    END LOOP;
    RETURN broken;
END $$;

-- Keeps some foreign keys out of a table's later plans, and says whether there were any.
CREATE FUNCTION freshet.distrust(d freshet.definitions, ids text[]) RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF ids = '{}' THEN
        RETURN false;
    END IF;
    PERFORM freshet.start_progress(d);
    UPDATE freshet.own_progress SET distrusted = distrusted || ids
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix);
    UPDATE freshet.own_programs SET schema_hash = 'distrusted'
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix);
    RETURN true;
END $$;

-- For the compiler: checks the rows of the foreign keys that a new plan relies on. If one fails, the plan's stages are
-- dropped, and it must be made again.
CREATE FUNCTION freshet.reject_plan(d freshet.definitions, generation integer, ids text[]) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF ids && ((freshet.state(d)).g).distrusted THEN
        RAISE 'the plan of stream table % relies on a foreign key that was withheld from it', d.stream_table;
    ELSIF NOT freshet.distrust(d, freshet.broken_constraints(freshet.foreign_key_ids(ids))) THEN
        RETURN false;
    END IF;
    PERFORM freshet.drop_generation(d.owner_schema, d.prefix, generation);
    RETURN true;
END $$;

-- Changes when a trigger of a program's foreign keys is altered, even if that is undone later.
CREATE FUNCTION freshet.foreign_key_version(p freshet.programs) RETURNS text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN md5(ARRAY(SELECT (xmin, ctid) FROM pg_trigger WHERE tgconstraint = ANY (p.foreign_keys) ORDER BY oid)::text);
END $$;

-- Which tables of a program's foreign keys a replica has written past a frontier, and whether any log lacks writes.
CREATE FUNCTION freshet.bypasses(p freshet.programs, since pg_snapshot, own xid8, own_step bigint,
                                 OUT replicated oid[], OUT incomplete boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    l record;
    bypass text;
BEGIN
    replicated := '{}';
    incomplete := false;
    FOR l IN SELECT name, source FROM freshet.trigger_logs(p)
             WHERE source = ANY (ARRAY(SELECT unnest(ARRAY[conrelid, confrelid]) FROM pg_constraint
                                       WHERE oid = ANY (p.foreign_keys)))
    LOOP
        EXECUTE format('SELECT %I.%I($1, $2, $3, NULL)', p.owner_schema, l.name || '#bypass')
        INTO bypass USING since, own, own_step;
        IF bypass = 'replicated' THEN
            replicated := replicated || l.source;
        END IF;
        incomplete := incomplete OR bypass IS NOT DISTINCT FROM 'incomplete';
    END LOOP;
END $$;

-- Whether a refresh may rely on a program's foreign keys. It distrusts those that it may not. A replica's write is
-- enough for that, or a table that gets many would have its rows checked at every refresh.
CREATE FUNCTION freshet.check_foreign_keys(d freshet.definitions, p freshet.programs, g freshet.progress,
                                           storage_hash text, version text)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    replicated oid[] := '{}';
    incomplete boolean := true;
BEGIN
    IF g.snapshot IS NOT NULL THEN
        SELECT * INTO replicated, incomplete FROM freshet.bypasses(p, g.snapshot, g.own_xid, g.own_step);
    END IF;
    IF replicated <> '{}' THEN
        PERFORM freshet.distrust(d, ARRAY(SELECT id FROM freshet.find_constraints(p.constraints)
                                          WHERE kind = 'foreign key' AND ARRAY[relation, referenced] && replicated));
        RETURN false;
    ELSIF NOT incomplete AND g.storage_hash = storage_hash AND g.foreign_key_version = version THEN
        RETURN true;
    -- The compiler has just checked them, in this same snapshot.
    ELSIF p.checked_in = pg_current_xact_id() AND current_setting('transaction_isolation') NOT LIKE 'read %' THEN
        RETURN true;
    END IF;
    RETURN NOT freshet.distrust(d, freshet.broken_constraints(freshet.foreign_key_ids(p.constraints)));
END $$;

-- In READ COMMITTED, whether they may have been gone around since a refresh `inspected` them at that `version`.
CREATE FUNCTION freshet.was_bypassed(p freshet.programs, version text, inspected pg_snapshot, step bigint)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN p.foreign_keys <> '{}'
           AND (SELECT incomplete OR replicated <> '{}' OR freshet.foreign_key_version(p) <> version
                FROM freshet.bypasses(p, inspected, pg_current_xact_id(), step));
END $$;

-- Whether this transaction's own writes break a constraint in its own snapshot. The server checks them against the
-- latest rows, so above READ COMMITTED it lets in a key whose former row the snapshot still has.
CREATE FUNCTION freshet.sees_broken_constraint(p freshet.programs) RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    written oid[] := ARRAY(SELECT relation FROM pg_locks
                           WHERE pid = pg_backend_pid() AND relation <> ALL (p.parents)
                             AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'SIReadLock'));
BEGIN
    IF NOT written && freshet.descendants(p.sources) THEN
        RETURN false;
    END IF;
    RETURN freshet.broken_constraints(ARRAY(SELECT id FROM freshet.find_constraints(p.constraints)
                                            WHERE written && (freshet.descendants(ARRAY[relation]) || referenced)))
           <> '{}';
END $$;
