-- An inspection reads all that the catalog says of a program's tables, views and triggers. That takes a while, so
-- the last one is saved with the addresses of the catalog rows that it read. Any DDL replaces or deletes one
-- of those rows, or adds one where freshet.catalog_versions() looks. Until then the inspection holds.

CREATE TYPE freshet.table_version AS (
    relation oid,
    kind text,     -- 'source', 'partition', 'log' or 'state'. The stream table counts as state.
    source oid,    -- of a partition
    file oid,
    capture text,  -- of a partition: changes when its writes may have gone unlogged
    guard text,    -- while this is the same, any change of rows that came with a new file has left a trace
    columns text[] -- of a source: a hash of each of freshet.watched_columns(), a space, and the version of its row
);

-- See schema_fast_path.sql.
CREATE TYPE freshet.fast_path AS (
    settings text[],   -- the pinned ones, or NULL if the table may not take it
    is_simple boolean, -- its fingerprint rests on nothing but the rows of its inspection
    follows boolean,   -- it follows commits
    routines oid[],    -- its guard and its way in
    counts oid,
    versions text      -- see freshet.fast_path_versions()
);

CREATE TABLE freshet.inspections (
    owner oid,
    owner_schema name,
    prefix name,
    schema_hash text,                  -- that of the program for which it was made
    layout text,                       -- its share of the schema hash, and '/unproven' if a constraint has gone
    storage_hash text,                 -- hashes of what must stay, of `tables` and of the guard, with slashes between
    stamps text[],
    detaching boolean,
    descendants oid[],
    whole_tables oid[],                -- all that a refresh may read, other than partitions
    partitioned oid[],                 -- the sources that are
    named_classes oid[],               -- what the views name, other than relations
    named_objects oid[],
    tables freshet.table_version[],
    parents oid[],                     -- the tables that could gain a child
    children oid[],                    -- and those that could gain a parent
    class_rows tid[],
    attribute_rows tid[],
    namespace_rows tid[],
    rule_rows tid[],
    routine_rows tid[],
    trigger_rows tid[],
    index_rows tid[],
    versions xid[],
    context text,
    fast_path freshet.fast_path,
    PRIMARY KEY (owner, owner_schema, prefix)
) WITH (vacuum_truncate = off, toast.vacuum_truncate = off);
-- Every refresh reads these.
ALTER TABLE freshet.inspections ALTER descendants SET STORAGE EXTERNAL, ALTER class_rows SET STORAGE EXTERNAL,
    ALTER trigger_rows SET STORAGE EXTERNAL, ALTER versions SET STORAGE EXTERNAL;

CREATE VIEW freshet.own_inspections AS
    SELECT * FROM freshet.inspections WHERE pg_has_role(owner, 'USAGE') WITH CHECK OPTION;

-- A row's version, or NULL if a transaction that the snapshot may not see has replaced it. The server's own
-- lookups would then find the newer one.
CREATE FUNCTION freshet.row_version(xmin xid, xmax xid) RETURNS xid LANGUAGE sql STABLE
RETURN CASE WHEN xmax = 0 OR age(xmax) > age(pg_snapshot_xmin(pg_current_snapshot())::xid) THEN xmin END;

-- `context` changes with a crash, a subscription, or a rewrite that gives catalog rows other addresses.
-- This runs under its callers' planner settings.
CREATE FUNCTION freshet.catalog_versions(parents oid[], children oid[], class_rows tid[], attribute_rows tid[],
                                         namespace_rows tid[], rule_rows tid[], routine_rows tid[],
                                         trigger_rows tid[], index_rows tid[], OUT versions xid[], OUT context text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT ARRAY(SELECT freshet.row_version(xmin, xmax) FROM pg_class WHERE ctid = ANY (class_rows)
                 UNION ALL SELECT freshet.row_version(xmin, xmax) FROM pg_attribute WHERE ctid = ANY (attribute_rows)
                 UNION ALL SELECT freshet.row_version(xmin, xmax) FROM pg_namespace WHERE ctid = ANY (namespace_rows)
                 UNION ALL SELECT xmin FROM pg_rewrite WHERE ctid = ANY (rule_rows)
                 UNION ALL SELECT xmin FROM pg_proc WHERE ctid = ANY (routine_rows)
                 UNION ALL SELECT xmin FROM pg_index WHERE ctid = ANY (index_rows))
           || '0'::xid || ARRAY(SELECT xmin FROM pg_trigger WHERE ctid = ANY (trigger_rows))
           || '0'::xid
           || ARRAY(SELECT freshet.row_version(xmin, xmax) FROM pg_inherits WHERE inhparent = ANY (parents)
                    UNION ALL SELECT xmin FROM pg_inherits WHERE inhrelid = ANY (children)),
           concat_ws(' ', ARRAY(TABLE freshet.crash_marker), ARRAY(SELECT srrelid FROM pg_subscription_rel),
                     pg_relation_filenode('pg_class'), pg_relation_filenode('pg_attribute'),
                     pg_relation_filenode('pg_namespace'), pg_relation_filenode('pg_rewrite'),
                     pg_relation_filenode('pg_proc'), pg_relation_filenode('pg_trigger'),
                     pg_relation_filenode('pg_index'))
    INTO versions, context;
END $$;

-- The functions of these parts of a program's logs.
CREATE FUNCTION freshet.log_functions(p freshet.programs, parts text[]) RETURNS oid[] LANGUAGE sql STABLE
RETURN ARRAY(SELECT f FROM unnest(p.logs) log, unnest(parts) part, freshet.function_in(p.owner_schema, log || part) f
             WHERE f IS NOT NULL ORDER BY 1);

-- The columns of a source that some views use, or else its first. A table that joins a hierarchy can be written around
-- its statement triggers. If it leaves again, the only trace is that these have new rows with the same content.
CREATE FUNCTION freshet.watched_columns(source oid, views oid[]) RETURNS TABLE (address tid, content text, version xid)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- OFFSET 0 keeps it from reading all that depends on the source, which every stream table adds to.
    used integer[] := ARRAY(SELECT refobjsubid FROM pg_rewrite r, LATERAL (
                                SELECT * FROM pg_depend WHERE (classid, objid) = (r.tableoid, r.oid) OFFSET 0) u
                            WHERE ev_class = ANY (views) AND (refclassid, refobjid) = ('pg_class'::regclass, source)
                              AND refobjsubid > 0);
BEGIN
    RETURN QUERY
    SELECT a.ctid, md5(concat(a, (SELECT oid FROM pg_attrdef WHERE (adrelid, adnum) = (attrelid, attnum)))), a.xmin
    FROM pg_attribute a
    WHERE attrelid = source AND attnum > 0 AND NOT attisdropped AND (attnum = ANY (used) OR used = '{}')
    ORDER BY attnum LIMIT greatest(cardinality(used), 1);
END $$;

-- The tables that hold a program's rows. A source's guard is a trigger that logs every TRUNCATE. Nothing else
-- that gives it a new file can change a column that a view uses, unless that is generated or part of a whole row.
CREATE FUNCTION freshet.table_versions(p freshet.programs, logged oid[], whole oid[], captures oid[], token text)
RETURNS freshet.table_version[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT (c.oid, kind, t.source, relfilenode,
                CASE kind WHEN 'partition' THEN concat(
                    CASE relpersistence WHEN 'u' THEN coalesce(token, 'lost') END,
                    ARRAY(SELECT (oid, xmin, ctid) FROM pg_trigger
                          WHERE tgrelid = c.oid AND tgfoid = ANY (captures) AND tgtype & 32 = 0 ORDER BY oid)) END,
                CASE WHEN kind IN ('state', 'log') THEN
                         (SELECT md5(string_agg(concat(xmin, ctid), ' ' ORDER BY attnum)) FROM pg_attribute
                          WHERE attrelid = c.oid AND attnum > 0)
                     WHEN (p.effective_mode <> 'full' OR p.types = '{}') AND NOT EXISTS (
                         SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND attgenerated = 's')
                     THEN '' END
                || CASE kind WHEN 'state' THEN '' ELSE token || (
                       SELECT string_agg(concat(xmin, ctid), ' ' ORDER BY oid) FROM pg_trigger
                       WHERE tgrelid = c.oid AND tgenabled = 'A' AND tgtype = 32 AND tgqual IS NULL
                         AND (tgfoid = ANY (captures) OR tgname = 'log_truncation')) END,
                CASE kind WHEN 'source' THEN
                    ARRAY(SELECT concat(content, ' ', version) FROM freshet.watched_columns(c.oid, p.views)) END
               )::freshet.table_version
        FROM (SELECT DISTINCT ON (relation) * FROM (
                  SELECT unnest(whole), NULL::oid
                  UNION ALL
                  SELECT relation, s FROM unnest(p.sources) s, freshet.partitions(s)
                  WHERE is_leaf AND s = ANY (logged)) t (relation, source)
              ORDER BY relation, source NULLS FIRST) t
        JOIN pg_class c ON c.oid = relation AND relkind = 'r',
        LATERAL (SELECT CASE WHEN t.source IS NOT NULL THEN 'partition'
                             WHEN c.oid <> ALL (p.objects || p.stream_table) THEN 'source'
                             WHEN c.oid <> p.stream_table AND relname ~ '#(log|chunks)$' THEN 'log'
                             ELSE 'state' END) k (kind)
        ORDER BY c.oid);
END $$;

-- Changes when a stream table may have been written with its guard disabled.
CREATE FUNCTION freshet.guard_version(relation oid) RETURNS text LANGUAGE sql STABLE
RETURN md5(ARRAY(SELECT (xmin, ctid) FROM pg_trigger
                 WHERE tgrelid = relation AND tgname IN ('freshet_guard', 'freshet_replica') ORDER BY tgname)::text);

-- Adds the constraints that a program relies on to an inspection, with the rows that declare them.
CREATE FUNCTION freshet.inspect_constraints(s freshet.inspections, p freshet.programs) RETURNS freshet.inspections
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables oid[] := ARRAY(SELECT unnest(freshet.declaring_tables(t))
                          FROM unnest(freshet.constrained_tables(p.constraints)) t);
BEGIN
    IF NOT p.constraints <@ ARRAY(SELECT id FROM freshet.find_constraints(p.constraints)) THEN
        s.layout := s.layout || '/unproven';
    END IF;
    s.index_rows := ARRAY(SELECT ctid FROM pg_index WHERE indrelid = ANY (tables));
    s.attribute_rows := s.attribute_rows || ARRAY(SELECT ctid FROM pg_attribute
                                                  WHERE attrelid = ANY (tables) AND attnum > 0 AND attnotnull);
    s.trigger_rows := s.trigger_rows || ARRAY(SELECT ctid FROM pg_trigger WHERE tgconstraint = ANY (p.foreign_keys));
    RETURN s;
END $$;

-- A partition inherits its parent's row trigger, so it concerns the layout only if that is amiss. An immediate
-- table also needs triggers that are not inherited.
CREATE FUNCTION freshet.inspection(d freshet.definitions, p freshet.programs) RETURNS freshet.inspections
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan SET quote_all_identifiers = off AS $$
DECLARE
    s freshet.inspections;
    own oid[] := p.objects || d.stream_table::oid;
    token text := (SELECT min(c.token::text) FROM freshet.crash_marker c);
    anchors oid[] := freshet.log_functions(p, '{#columns}');
    captures oid[] := freshet.log_functions(p, ARRAY['#capture', CASE p.effective_mode WHEN 'immediate'
                                                                                       THEN '#turn' END]);
    logged oid[];     -- the tables that have triggers
    whole oid[];      -- those of them that are not a source's partitions
    partitions oid[];
    named oid[];
    uses_addresses boolean;
BEGIN
    SELECT d.owner, d.owner_schema, d.prefix, p.schema_hash INTO s.owner, s.owner_schema, s.prefix, s.schema_hash;
    s.descendants := CASE WHEN p.tracked THEN freshet.descendants(p.sources) ELSE '{}' END;
    logged := CASE WHEN NOT p.tracked THEN '{}'
                   WHEN p.effective_mode = 'immediate' THEN freshet.inheritance_closure(p.sources)
                   ELSE freshet.descendants(freshet.logged_sources(p)) END;
    s.partitioned := ARRAY(SELECT oid FROM pg_class WHERE oid = ANY (p.sources) AND relkind = 'p' AND p.tracked);
    partitions := ARRAY(SELECT unnest(freshet.descendants(s.partitioned)) EXCEPT SELECT unnest(p.sources) ORDER BY 1);
    whole := ARRAY(SELECT unnest(logged) EXCEPT SELECT unnest(partitions) ORDER BY 1);
    s.whole_tables := ARRAY(SELECT oid FROM pg_class WHERE relkind IN ('r', 'm') AND oid = ANY (
                                own || ARRAY(SELECT unnest(s.descendants) EXCEPT SELECT unnest(partitions))));
    partitions := ARRAY(SELECT unnest(logged) EXCEPT SELECT unnest(whole) ORDER BY 1);
    s.parents := ARRAY(SELECT oid FROM pg_class
                       WHERE oid = ANY (s.descendants) AND (relkind = 'p' OR NOT relispartition));
    s.children := whole || d.stream_table::oid;
    s.detaching := EXISTS (SELECT FROM pg_inherits WHERE inhparent = ANY (s.parents) AND inhdetachpending);
    s.stamps := freshet.stamps(p, s.detaching, token);
    s.tables := freshet.table_versions(p, logged, whole || own, captures, token);

    WITH uses AS MATERIALIZED (
        SELECT refclassid, refobjid, refobjsubid, refclassid = 'pg_class'::regclass AS is_relation
        FROM pg_rewrite r JOIN pg_depend ON (classid, objid) = (r.tableoid, r.oid) WHERE ev_class = ANY (p.views)
        GROUP BY 1, 2, 3 ORDER BY 1, 2, 3)
    SELECT array_agg(refclassid) FILTER (WHERE NOT is_relation), array_agg(refobjid) FILTER (WHERE NOT is_relation),
           array_agg(refobjid) FILTER (WHERE is_relation), bool_or(refobjsubid < 0),
           -- Names can be swapped.
           array_agg(pg_describe_object(refclassid, refobjid, refobjsubid)) FILTER (WHERE is_relation),
           ARRAY(SELECT a.ctid FROM uses JOIN pg_attribute a ON (attrelid, attnum) = (refobjid, refobjsubid)
                 WHERE is_relation
                 UNION SELECT ctid FROM pg_attribute WHERE attrelid = d.stream_table AND attnum > 0
                 UNION SELECT address FROM unnest(s.tables) t, freshet.watched_columns(relation, p.views)
                       WHERE kind = 'source')
    INTO s.named_classes, s.named_objects, named, uses_addresses, s.layout, s.attribute_rows FROM uses;

    SELECT md5(concat_ws('|', s.layout, anchors, p.constraints,
        ARRAY(SELECT (attname, atttypid, atttypmod, attcollation) FROM pg_attribute
              WHERE attrelid = d.stream_table AND attnum > 0 ORDER BY attnum),
        ARRAY(SELECT (xmin, ctid) FROM pg_rewrite WHERE ev_class = ANY (p.views) ORDER BY ev_class, oid),
        ARRAY(SELECT (oid, relowner) FROM pg_class WHERE oid = ANY (own) ORDER BY oid),
        EXISTS (SELECT FROM pg_inherits WHERE inhrelid = d.stream_table),
        ARRAY(SELECT (tgrelid, tgenabled) FROM pg_trigger
              WHERE tgrelid = ANY (own) AND tgname IN ('freshet_ignore', 'freshet_replica') ORDER BY tgrelid),
        ARRAY(SELECT oid FROM pg_class WHERE oid = ANY (s.descendants) AND relkind = 'f' ORDER BY oid),
        ARRAY(SELECT srrelid FROM pg_subscription_rel WHERE srrelid = ANY (logged) GROUP BY 1 ORDER BY 1),
        ARRAY(SELECT (m, ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = m ORDER BY 1),
                      ARRAY(SELECT (tgname, tgenabled) FROM pg_trigger
                            WHERE tgrelid = m AND tgfoid = ANY (captures) AND NOT freshet.is_disarmed(tgqual)
                            ORDER BY tgname))
              FROM unnest(CASE p.effective_mode WHEN 'immediate' THEN logged ELSE whole END) m),
        ARRAY(SELECT inhrelid FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid AND relkind = 'p'
              JOIN pg_inherits ON inhparent = c.oid
              WHERE t.tgrelid = ANY (s.parents) AND t.tgfoid = ANY (captures) AND t.tgtype & 1 = 1
                AND t.tgenabled IS DISTINCT FROM (SELECT tgenabled FROM pg_trigger
                                                  WHERE (tgrelid, tgname, tgfoid) = (inhrelid, t.tgname, t.tgfoid))
              ORDER BY 1))),
      md5(concat_ws('|', whole, own, CASE WHEN uses_addresses THEN s.tables END,
        -- This stays set after a child has come and gone, whose rows the statement triggers took for the table's own.
        ARRAY(SELECT oid FROM pg_class WHERE oid = ANY (whole) AND relkind = 'r' AND relhassubclass ORDER BY oid),
        (SELECT coalesce(token, 'lost') FROM pg_class WHERE oid = ANY (whole || own) AND relpersistence = 'u' LIMIT 1),
        (SELECT xmin FROM pg_namespace WHERE nspname = d.owner_schema),
        ARRAY(SELECT xmin FROM pg_inherits WHERE inhrelid = ANY (whole) ORDER BY inhrelid, inhseqno),
        -- A trigger's row changes when it is disabled for a while. The TRUNCATE trigger's also
        -- changes when a log gains a column, and the file number tells of what it could miss.
        ARRAY(SELECT (xmin, ctid) FROM pg_trigger
              WHERE tgrelid = ANY (whole || own)
                AND (tgfoid = ANY (captures) AND tgtype & 32 = 0 OR tgname = 'freshet_ignore')
              ORDER BY oid)))
      || '/' || md5(ARRAY(SELECT (relation, file, capture, CASE WHEN p.effective_mode <> 'immediate' THEN columns END)
                          FROM unnest(s.tables))::text)
      || '/' || freshet.guard_version(d.stream_table)
    INTO s.layout, s.storage_hash;

    SELECT array_agg(ctid), ARRAY(SELECT n.ctid FROM pg_namespace n
                                  WHERE n.oid = ANY (array_agg(DISTINCT c.relnamespace)))
    INTO s.class_rows, s.namespace_rows
    FROM pg_class c WHERE oid = ANY (own || named || p.views || s.descendants || logged);
    s.rule_rows := ARRAY(SELECT ctid FROM pg_rewrite WHERE ev_class = ANY (p.views));
    s.routine_rows := ARRAY(SELECT ctid FROM pg_proc WHERE oid = ANY (anchors || captures));
    -- A partition's TRUNCATE trigger matters only once its row in pg_class has changed.
    s.trigger_rows := ARRAY(SELECT ctid FROM pg_trigger
                            WHERE tgrelid = ANY (whole || own)
                              AND (tgfoid = ANY (captures) OR tgname ~ '^(freshet_[a-z]+|log_truncation)$')
                            UNION ALL
                            SELECT ctid FROM pg_trigger
                            WHERE tgrelid = ANY (partitions) AND tgfoid = ANY (captures)
                              AND (tgtype <> 32 OR p.effective_mode = 'immediate')
                            ORDER BY 1);
    s.class_rows := ARRAY(SELECT unnest(s.class_rows) ORDER BY 1);
    s.index_rows := '{}';
    IF p.constraints <> '{}' THEN
        s := freshet.inspect_constraints(s, p);
    END IF;
    SELECT CASE WHEN array_position(versions, NULL) IS NULL AND s.layout NOT LIKE '%/unproven' THEN versions END,
           context
    INTO s.versions, s.context
    FROM freshet.catalog_versions(s.parents, s.children, s.class_rows, s.attribute_rows, s.namespace_rows,
                                  s.rule_rows, s.routine_rows, s.trigger_rows, s.index_rows);
    RETURN s;
END $$;

CREATE FUNCTION freshet.save_inspection(s freshet.inspections) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO freshet.own_inspections (owner, owner_schema, prefix) VALUES (s.owner, s.owner_schema, s.prefix)
    ON CONFLICT DO NOTHING;
    UPDATE freshet.own_inspections
    SET (schema_hash, layout, storage_hash, stamps, detaching, descendants, whole_tables, partitioned, named_classes,
         named_objects, tables, parents, children, class_rows, attribute_rows, namespace_rows, rule_rows, routine_rows,
         trigger_rows, index_rows, versions, context, fast_path)
      = (s.schema_hash, s.layout, s.storage_hash, s.stamps, s.detaching, s.descendants, s.whole_tables, s.partitioned,
         s.named_classes, s.named_objects, s.tables, s.parents, s.children, s.class_rows, s.attribute_rows,
         s.namespace_rows, s.rule_rows, s.routine_rows, s.trigger_rows, s.index_rows, s.versions, s.context, NULL)
    WHERE (owner, owner_schema, prefix) = (s.owner, s.owner_schema, s.prefix);
END $$;
