-- Capture by comparison with a copy. Capture by the proxy builds on it: its key log says where to compare.

-- A source without triggers has a stamp in place of a storage hash, and must be compared when that changes.
-- Any refresh of a materialized view writes its row in pg_class.
CREATE FUNCTION freshet.stamps(p freshet.programs, detaching boolean, token text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(SELECT (SELECT md5(string_agg(concat(oid, '/', detaching, relfilenode,
                                                      CASE relkind WHEN 'm' THEN concat(xmin, ctid) END,
                                                      CASE relpersistence WHEN 'u' THEN token END), ' ' ORDER BY oid))
                         FROM pg_class WHERE oid = ANY (freshet.descendants(ARRAY[source])))
                 FROM unnest(p.compared) WITH ORDINALITY s (source, n) ORDER BY n);
END $$;

-- The sources that must be compared whole with their copies.
CREATE FUNCTION freshet.sources_to_compare(p freshet.programs, before text[], stamps text[], keys_only boolean)
RETURNS oid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(SELECT source FROM unnest(p.compared, before, stamps) s (source, was, stamp)
                 WHERE was IS DISTINCT FROM stamp
                    OR (p.polled OR NOT keys_only)
                        AND (SELECT relkind FROM pg_class WHERE oid = source) <> 'm');
END $$;

-- The primary keys by which the copies' rows are found.
CREATE FUNCTION freshet.copy_keys(p freshet.programs)
RETURNS TABLE (index oid, name name, type oid, typmod integer, collation_id oid) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT indexrelid, attname, atttypid, atttypmod, attcollation
    FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
    WHERE indrelid = ANY (p.compared) AND indisprimary ORDER BY indrelid, attnum;
END;

-- Whether a source can change with no trace in a log or a stamp. A materialized view cannot.
CREATE FUNCTION freshet.may_change_unnoticed(p freshet.programs) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_class WHERE oid = ANY (p.compared) AND relkind <> 'm');
