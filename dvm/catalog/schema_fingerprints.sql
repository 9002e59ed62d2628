-- What no trigger sees. A program's schema hash changes when it must be compiled again, and its storage hash
-- changes when the logs may have missed rows. See schema_storage.sql for what follows from that.

-- The same whoever asks, and it locks none of the tables. Most of it comes from an inspection, which `is_saved` if
-- the last one still holds. The rest is cheap, or depends on more than catalog rows.
CREATE FUNCTION freshet.fingerprint(d freshet.definitions, p freshet.programs, OUT schema_hash text,
                                    OUT storage_hash text, OUT stamps text[], OUT descendants oid[],
                                    OUT whole_tables oid[], OUT partitioned oid[], OUT is_saved boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan SET quote_all_identifiers = off AS $$
DECLARE
    classes oid[];
    objects oid[];
    rare text; -- what few queries have is looked for apart, since each part of a plan costs time
BEGIN
    SELECT s.layout, s.storage_hash, s.stamps, s.descendants, s.whole_tables, s.partitioned,
           named_classes, named_objects
    INTO schema_hash, storage_hash, stamps, descendants, whole_tables, partitioned, classes, objects
    FROM freshet.inspections s
    WHERE (owner, owner_schema, prefix, s.schema_hash) = (d.owner, d.owner_schema, d.prefix, p.schema_hash)
      AND record_eq(ROW(versions, context), freshet.catalog_versions(
              parents, children, class_rows, attribute_rows, namespace_rows, rule_rows, routine_rows, trigger_rows,
              index_rows));
    is_saved := FOUND;
    IF NOT is_saved THEN
        SELECT s.layout, s.storage_hash, s.stamps, s.descendants, s.whole_tables, s.partitioned,
               named_classes, named_objects
        INTO schema_hash, storage_hash, stamps, descendants, whole_tables, partitioned, classes, objects
        FROM freshet.inspection(d, p) s;
    END IF;

    IF classes <> '{}' THEN
        rare := ARRAY(SELECT pg_describe_object(class, object, 0) FROM unnest(classes, objects) n (class, object)
                      ORDER BY class, object);
    END IF;
    IF NOT freshet.logs_every_write(p) THEN
        rare := concat(rare, ARRAY(SELECT k FROM freshet.copy_keys(p) k));
    END IF;
    IF current_setting('server_version_num')::integer >= 180000 THEN
        rare := concat(rare, ARRAY(SELECT f.oid FROM pg_attrdef f
                                   JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
                                   WHERE adrelid = ANY (p.sources) AND attgenerated = 'v' ORDER BY 1));
    END IF;
    IF p.routines <> '{}' OR p.types <> '{}' OR p.collations <> '{}' OR p.searches_text THEN
        rare := concat(rare, freshet.input_signature(p));
    END IF;
    schema_hash := md5(concat_ws('|', left(schema_hash, 32), d.stream_table, d.refresh_mode, d.capture, rare,
        d.refresh_mode = 'full' AND d.schedule = 'continuous',
        ARRAY(SELECT (oid, relowner, relforcerowsecurity, pg_has_role(d.owner, relowner, 'USAGE'),
                      CASE WHEN relrowsecurity THEN freshet.bypasses_policies(d.owner) END,
                      has_table_privilege(d.owner, oid, 'SELECT'),
                      has_table_privilege(d.owner, oid, 'TRIGGER'))
              FROM pg_class WHERE oid = ANY (p.sources) ORDER BY oid))) || substr(schema_hash, 33);
END $$;

CREATE FUNCTION freshet.bypasses_policies(role oid) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE oid = role);
END $$;

-- TRUNCATE, a table rewrite and a change of partitions show even to a snapshot taken before them. Looking at
-- every partition is slow. It is needless if the saved inspection holds and no partition was read,
-- as a lock would show.
CREATE FUNCTION freshet.require_settled(tables oid[], partitioned oid[], is_saved boolean) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    source oid;
    partitions oid[];
    moved boolean := false;
BEGIN
    IF partitioned <> '{}' THEN
        IF NOT is_saved OR EXISTS (SELECT FROM pg_locks
                                   WHERE pid = pg_backend_pid() AND pg_partition_root(relation) <> relation) THEN
            FOREACH source IN ARRAY partitioned LOOP
                partitions := ARRAY(SELECT relation FROM freshet.partitions(source) ORDER BY 1);
                moved := moved OR partitions <> ARRAY(SELECT relid::oid FROM pg_partition_tree(source)
                                                      WHERE level > 0 ORDER BY 1);
                tables := tables || partitions;
            END LOOP;
        END IF;
    END IF;
    IF moved OR EXISTS (SELECT FROM pg_class
                        WHERE oid = ANY (tables) AND nullif(relfilenode, 0) IS DISTINCT FROM pg_relation_filenode(oid))
    THEN
        RAISE serialization_failure USING
            MESSAGE = 'could not serialize access due to a concurrent change of a source table',
            HINT = 'The transaction might succeed if retried.';
    END IF;
END $$;

CREATE FUNCTION freshet.set_crash_marker() RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO freshet.crash_marker SELECT gen_random_uuid() WHERE NOT EXISTS (SELECT FROM freshet.crash_marker);
END $$;
