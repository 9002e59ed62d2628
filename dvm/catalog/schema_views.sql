-- What users read. These views must answer during a migration, so they wait for no lock of a source, a
-- stream table or a log.

-- The one value of a query, or NULL if that would have to wait for a lock or names something that has just
-- been dropped. Its locks are released at once, or they would hold up migrations and fill the lock table.
-- The query has the caller's search_path, and `argument` as $1.
CREATE FUNCTION freshet.try_read(query text, argument anyelement) RETURNS text LANGUAGE plpgsql STABLE
SET lock_timeout = '1ms' AS $$
DECLARE
    answer pg_catalog.text;
BEGIN
    EXECUTE query INTO answer USING argument;
    RAISE SQLSTATE 'FR001';
EXCEPTION WHEN SQLSTATE 'FR001' OR lock_not_available OR deadlock_detected
            OR undefined_table OR undefined_function OR invalid_schema_name THEN
    RETURN answer;
END $$;

-- Whether an immediate stream table lets writes through without applying them.
CREATE FUNCTION freshet.is_left_behind(d freshet.definitions, p freshet.programs, g freshet.progress)
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT (schema_hash, storage_hash) IS DISTINCT FROM (p.schema_hash, g.storage_hash) OR g.snapshot IS NULL
            FROM freshet.fingerprint(d, p));
END $$;

-- The logs in which the server's statistics show rows. A count of live rows stays too high if a trim is
-- reported before the write, so it is not believed of a table that has lost as many rows as it got.
CREATE VIEW freshet.logs_with_rows AS
    SELECT owner, owner_schema, name FROM freshet.logs l
    WHERE EXISTS (
        SELECT FROM (SELECT key_queue
                     UNION ALL
                     SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                     WHERE relname IN ((name || '#log')::name, (name || '#chunks')::name)
                       AND nspname = owner_schema) t (part)
        WHERE pg_stat_get_live_tuples(part) > 0
          AND (nullif(pg_stat_get_tuples_inserted(part), 0) = pg_stat_get_tuples_deleted(part)) IS NOT TRUE OFFSET 0);

-- Only its owner reads a log, as that can run the owner's code.
CREATE FUNCTION freshet.can_read_logs(owner oid) RETURNS boolean LANGUAGE sql STABLE
RETURN pg_get_userbyid(owner) = current_user AND NOT pg_is_in_recovery();

-- The rows of a log past a frontier, up to `most`. Other roles than its owner get the server's estimate of all
-- that is in it. So does the owner while the log is locked, or has lost a part.
CREATE FUNCTION freshet.rows_past(l freshet.logs, since pg_snapshot, own xid8, own_step bigint, most bigint)
RETURNS bigint LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    rows bigint;
BEGIN
    IF freshet.can_read_logs(l.owner) THEN
        IF NOT freshet.is_retired(l) THEN
            rows := freshet.try_read(format('SELECT count(*) FROM %I.%I($1, %L, %L, %L)',
                                            l.owner_schema, l.name || '#read', own, own_step, most), since);
        END IF;
    END IF;
    IF rows IS NULL THEN
        SELECT freshet.estimated_rows(l) INTO rows FROM freshet.logs_with_rows
        WHERE (owner, owner_schema, name) = (l.owner, l.owner_schema, l.name);
    END IF;
    RETURN coalesce(rows, 0);
END $$;

CREATE FUNCTION freshet.backlog(l freshet.logs, g freshet.progress, most bigint) RETURNS bigint LANGUAGE sql STABLE
RETURN freshet.rows_past(l, g.snapshot, g.own_xid, g.own_step, most);

-- Whether a table may have work although its logs are empty.
CREATE FUNCTION freshet.is_always_due(p freshet.programs, g freshet.progress) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN NOT p.tracked OR p.polled OR g.snapshot IS NULL;

CREATE FUNCTION freshet.has_work(p freshet.programs, g freshet.progress) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN freshet.is_always_due(p, g) OR EXISTS (
        SELECT FROM freshet.logs l
        WHERE (l.owner, l.owner_schema) = (p.owner, p.owner_schema) AND l.name = ANY (p.logs)
          AND freshet.backlog(l, g, 1) > 0);
END $$;

-- A continuous table is refreshed only when it has work, so until then it is current.
CREATE FUNCTION freshet.is_current(d freshet.definitions) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN (SELECT bool_and((NOT (u.suspended OR (s.p).uses_clock OR freshet.has_work(s.p, s.g))
                             AND freshet.logs_every_write(s.p) AND (s.g).error_code IS NULL) IS TRUE)
            FROM freshet.upstream(d) u, freshet.state(u) s);
END $$;

CREATE FUNCTION freshet.try_error_text(d freshet.definitions, code text, number bigint) RETURNS text
LANGUAGE sql STABLE STRICT
RETURN coalesce(freshet.try_read(format('SELECT freshet.error_text($1, %L, %L)', code, number), d),
                'SQLSTATE ' || code);

CREATE FUNCTION freshet.try_change_counts()
RETURNS TABLE (owner_schema name, prefix name, started_at timestamptz, changes bigint)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
BEGIN
    RETURN QUERY SELECT * FROM freshet.change_counts();
EXCEPTION WHEN lock_not_available THEN
    RETURN;
END $$;

-- Each stream table with all that is known of it.
CREATE VIEW freshet.table_states AS
    SELECT d, p, g, d.stream_table, damage.problem AS breakage, damage.remedy AS repair,
           CASE WHEN d.refresh_mode = 'immediate' AND NOT d.suspended AND NOT pg_is_in_recovery()
                THEN freshet.try_read('SELECT freshet.is_left_behind($1, p, g) FROM freshet.state($1)', d)::boolean
                END AS left_behind,
           CASE WHEN d.schedule <> 'manual' AND NOT pg_has_role((SELECT freshet.service()), d.owner, 'USAGE')
                THEN format('Role %s cannot refresh it, not being a member of role %s.',
                            freshet.service()::regrole, d.owner::regrole) END AS unserved
    FROM freshet.definitions d CROSS JOIN freshet.damage(d)
    LEFT JOIN freshet.programs p
        ON (p.owner, p.owner_schema, p.prefix, p.cluster_id)
            = (d.owner, d.owner_schema, d.prefix, (SELECT freshet.cluster_id()))
    LEFT JOIN freshet.progress g
        ON (g.owner, g.owner_schema, g.prefix, g.cluster_id)
            = (d.owner, d.owner_schema, d.prefix, (SELECT freshet.cluster_id()));

CREATE VIEW freshet.refresh_history AS
    SELECT d.stream_table, h.number AS refresh_number, h.started_at, h.duration, h.action,
           CASE WHEN pg_has_role(d.owner, 'USAGE') THEN c.changes END AS changes,
           CASE WHEN h.scheduled THEN 'scheduler' ELSE 'client' END AS initiated_by, h.error_code,
           freshet.try_error_text(d, h.error_code, h.number) AS error
    FROM freshet.history h JOIN freshet.definitions d USING (owner, owner_schema, prefix)
    -- Grouping lets the server leave out the join when the count is not asked for.
    LEFT JOIN (SELECT owner_schema, prefix, started_at, max(changes) AS changes FROM freshet.try_change_counts()
               GROUP BY 1, 2, 3) c USING (owner_schema, prefix, started_at);
COMMENT ON VIEW freshet.refresh_history IS 'Recent refreshes, and failed ones';

CREATE VIEW freshet.dependencies AS
    SELECT stream_table, c.oid::regclass AS source,
           CASE WHEN c.oid IN (SELECT stream_table FROM freshet.definitions) THEN 'stream table'
                WHEN relkind = 'm' THEN 'materialized view'
                WHEN relkind = 'f' THEN 'foreign table' ELSE 'table' END AS source_kind,
           freshet.capture_method(p, c.oid) AS capture
    FROM freshet.table_states, unnest((p).sources) s (source) JOIN pg_class c ON c.oid = source;
COMMENT ON VIEW freshet.dependencies IS 'The tables that each stream table reads, also through views';

CREATE VIEW freshet.sources AS
    SELECT source::regclass, owner::regrole, capture,
           ARRAY(SELECT attname FROM pg_attribute a WHERE attrelid = source AND attnum > 0 AND EXISTS (
                     SELECT FROM pg_depend
                     WHERE (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, source, attnum)
                       AND (classid = 'pg_proc'::regclass AND objid = ANY (anchors)
                            OR classid = 'pg_rewrite'::regclass AND capture <> 'trigger'
                               AND (SELECT ev_class FROM pg_rewrite WHERE oid = objid) = ANY (views))
                     UNION ALL
                     SELECT FROM pg_index WHERE capture = 'proxy' AND indrelid = source AND indisprimary
                        AND attnum = ANY (indkey))
                 ORDER BY attnum) AS columns,
           pending_changes, log_size, stream_tables
    FROM (SELECT s.source, p.owner,
                 coalesce(l.capture, 'comparison') AS capture,
                 array_agg(DISTINCT freshet.function_in(l.owner_schema, l.name || '#columns')) AS anchors,
                 array_agg(DISTINCT view) AS views,
                 max(freshet.backlog(l, g, NULL)) FILTER (WHERE view = p.views[1] AND l.name IS NOT NULL)
                     AS pending_changes,
                 max(freshet.try_read('SELECT pg_catalog.sum(pg_catalog.pg_total_relation_size(part))'
                                      ' FROM pg_catalog.unnest($1) part',
                                      ARRAY[coalesce(l.key_queue,
                                                     freshet.relation_in(l.owner_schema, l.name || '#log')),
                                            freshet.relation_in(l.owner_schema, l.name || '#chunks')])::bigint)
                     FILTER (WHERE view = p.views[1] AND l.name IS NOT NULL) AS log_size,
                 array_agg(DISTINCT p.stream_table::regclass) AS stream_tables
          FROM freshet.programs p JOIN freshet.progress g USING (owner, owner_schema, prefix, cluster_id)
          CROSS JOIN unnest(p.sources) s (source) CROSS JOIN unnest(p.views) view
          LEFT JOIN freshet.logs l
              ON (l.owner, l.owner_schema, l.source) = (p.owner, p.owner_schema, s.source) AND l.name = ANY (p.logs)
          WHERE p.tracked AND p.cluster_id = (SELECT freshet.cluster_id())
            AND EXISTS (SELECT FROM pg_class WHERE oid = s.source)
            AND p.stream_table IN (SELECT stream_table FROM freshet.definitions)
          GROUP BY 1, 2, 3) s;
COMMENT ON VIEW freshet.sources IS 'What is captured of each source, for each owner';
