-- What no trigger sees. A program's shape changes when it must be compiled again, and its storage
-- changes when the logs may have missed rows, so that it must recompute.

-- The sources with all their partitions and children.
CREATE FUNCTION freshet.members(sources oid[]) RETURNS oid[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(WITH RECURSIVE tree(member) AS (
                     SELECT unnest(sources)
                     UNION
                     SELECT c.* FROM tree,
                         LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = member OFFSET 0) c)
                 SELECT member FROM tree ORDER BY 1);
END $$;

-- The members, and every table through which a statement can write to one.
CREATE FUNCTION freshet.kin(sources oid[]) RETURNS oid[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(WITH RECURSIVE tree(member) AS (
                     SELECT unnest(freshet.members(sources))
                     UNION
                     SELECT c.* FROM tree,
                         LATERAL (SELECT inhparent FROM pg_inherits WHERE inhrelid = member OFFSET 0) c)
                 SELECT member FROM tree ORDER BY 1);
END $$;

-- The same whoever asks. A shadowed source has a stamp in place of storage, and must be compared
-- when that changes. Any refresh of a materialized view writes its row in pg_class.
-- A partition that is `detaching` is out of its parent's rows, but its writes are still logged.
CREATE FUNCTION freshet.fingerprint(d freshet.definitions, p freshet.programs, OUT shape text,
                                    OUT storage text, OUT stamps text[], OUT members oid[],
                                    OUT detaching boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan SET quote_all_identifiers = off AS $$
DECLARE
    captures oid[];
    anchors oid[];
    logged oid[];
    rare text; -- what few queries have is looked for apart, since each part of a plan costs time
BEGIN
    members := CASE WHEN p.tracked THEN freshet.members(p.sources) ELSE '{}' END;
    logged := members;
    detaching := false;
    IF members <> p.sources THEN
        detaching := EXISTS (SELECT FROM pg_inherits WHERE inhparent = ANY (members) AND inhdetachpending);
    END IF;
    stamps := '{}';
    IF p.shadowed <> '{}' THEN
        logged := freshet.members(ARRAY(SELECT unnest(p.sources) EXCEPT SELECT unnest(p.shadowed)));
        SELECT array_agg((SELECT md5(string_agg(concat(
                              oid, '/', detaching, pg_relation_filenode(oid), CASE relkind WHEN 'm' THEN xmin END,
                              CASE relkind WHEN 'm' THEN ctid END,
                              CASE relpersistence WHEN 'u' THEN (SELECT min(token::text) FROM freshet.canary) END),
                              ' ' ORDER BY oid))
                          FROM pg_class WHERE oid = ANY (freshet.members(ARRAY[source]))) ORDER BY n),
               string_agg(ARRAY(SELECT (indexrelid, attname, atttypid, atttypmod, attcollation)
                                FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
                                WHERE indrelid = source AND indisprimary ORDER BY attnum)::text, ' ' ORDER BY n)
        INTO stamps, rare FROM unnest(p.shadowed) WITH ORDINALITY s (source, n);
        rare := concat(rare, ARRAY(SELECT oid FROM pg_class WHERE oid = ANY (members) AND relkind = 'f' ORDER BY oid));
    ELSIF p.effective_mode = 'immediate' THEN
        logged := freshet.kin(p.sources);
    END IF;
    IF current_setting('server_version_num')::integer >= 180000 THEN
        rare := concat(rare, ARRAY(SELECT f.oid FROM pg_attrdef f
                                   JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
                                   WHERE adrelid = ANY (p.sources) AND attgenerated = 'v' ORDER BY 1));
    END IF;
    SELECT array_agg(f.oid) FILTER (WHERE part <> '#columns'),
           array_agg(f.oid ORDER BY f.oid) FILTER (WHERE part = '#columns')
    INTO captures, anchors
    FROM unnest(p.logs) log,
         unnest(ARRAY['#capture', '#columns', CASE p.effective_mode WHEN 'immediate' THEN '#turn' END]) part,
         LATERAL (SELECT oid FROM pg_proc WHERE proname = (log || part)::name
                    AND pronamespace = quote_ident(d.home)::regnamespace OFFSET 0) f;

    SELECT md5(concat_ws('|', d.stream_table, d.refresh_mode, d.capture, anchors, rare, freshet.input_shape(d, p),
        d.refresh_mode = 'full' AND d.schedule = 'continuous',
        ARRAY(SELECT (attname, atttypid, atttypmod, attcollation) FROM pg_attribute
              WHERE attrelid = d.stream_table AND attnum > 0 ORDER BY attnum),
        -- The text of each view, and the present names of all that it mentions. Those can be swapped.
        ARRAY(SELECT (r.xmin, r.ctid,
                      ARRAY(SELECT pg_describe_object(refclassid, refobjid, refobjsubid)
                            FROM pg_depend WHERE classid = 'pg_rewrite'::regclass AND objid = r.oid
                            ORDER BY refclassid, refobjid, refobjsubid))
              FROM pg_rewrite r WHERE r.ev_class = ANY (p.views) ORDER BY r.ev_class),
        ARRAY(SELECT (oid, relowner) FROM pg_class WHERE oid = ANY (p.objects || d.stream_table::oid) ORDER BY oid),
        EXISTS (SELECT FROM pg_inherits WHERE inhrelid = d.stream_table),
        ARRAY(SELECT (tgrelid, tgenabled) FROM pg_trigger
              WHERE tgrelid = ANY (p.objects || d.stream_table::oid)
                AND tgname IN ('freshet_ignore', 'freshet_replica') ORDER BY tgrelid),
        ARRAY(SELECT (oid, relowner, relforcerowsecurity, pg_has_role(d.owner, relowner, 'USAGE'),
                      CASE WHEN relrowsecurity THEN
                          (SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE oid = d.owner) END,
                      has_table_privilege(d.owner, oid, 'SELECT'),
                      has_table_privilege(d.owner, oid, 'TRIGGER'))
              FROM pg_class WHERE oid = ANY (p.sources) ORDER BY oid),
        ARRAY(SELECT (m, ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = m ORDER BY 1),
                      EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = m),
                      ARRAY(SELECT (tgname, tgenabled) FROM pg_trigger
                            WHERE tgrelid = m AND tgfoid = ANY (captures) ORDER BY tgname))
              FROM unnest(logged) m))),
      md5(concat_ws('|',
        ARRAY(SELECT (pg_relation_filenode(oid), CASE WHEN relpersistence = 'u' THEN
                          (SELECT coalesce(min(token::text), 'lost') FROM freshet.canary) END)
              FROM pg_class WHERE oid = ANY (logged || p.objects || d.stream_table::oid)
              ORDER BY oid),
        (SELECT xmin FROM pg_namespace WHERE nspname = d.home),
        ARRAY(SELECT xmin FROM pg_inherits WHERE inhrelid = ANY (logged)
              ORDER BY inhrelid, inhseqno),
        -- A trigger's row changes when it is disabled for a while. The TRUNCATE trigger's also
        -- changes when a log gains a column, and the file number tells of what it could miss.
        ARRAY(SELECT (xmin, ctid) FROM pg_trigger
              WHERE tgrelid = ANY (logged || p.objects || d.stream_table::oid)
                AND (tgfoid = ANY (captures) AND tgtype & 32 = 0 OR tgname = 'freshet_ignore'
                     OR tgrelid = d.stream_table AND tgname IN ('freshet_guard', 'freshet_replica'))
              ORDER BY oid)))
    INTO shape, storage;
END $$;

-- TRUNCATE, a table rewrite and ATTACH PARTITION show even to a snapshot taken before them.
CREATE FUNCTION freshet.require_settled(members oid[]) RETURNS void LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_class c
               WHERE c.oid = ANY (members)
                 AND (nullif(c.relfilenode, 0) IS DISTINCT FROM pg_relation_filenode(c.oid)
                      OR c.relkind = 'p'
                         AND (SELECT count(*) FROM pg_inherits WHERE inhparent = c.oid AND NOT inhdetachpending)
                             <> (SELECT count(*) FROM pg_partition_tree(c.oid) WHERE level = 1)))
    THEN
        RAISE serialization_failure USING
            MESSAGE = 'could not serialize access due to a concurrent change of a source table',
            HINT = 'The transaction might succeed if retried.';
    END IF;
END $$;

CREATE FUNCTION freshet.revive_canary() RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO freshet.canary SELECT gen_random_uuid() WHERE NOT EXISTS (SELECT FROM freshet.canary);
END $$;
