-- Compares a stream table with its query, as its owner, just after a refresh in this transaction.
CREATE FUNCTION freshet.verify(d freshet.definitions, OUT result text, OUT missing_rows bigint,
                               OUT extra_rows bigint, OUT note text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state record := freshet.state(d);
    p freshet.programs := state.p;
    g freshet.progress := state.g;
    comparison text := format($compare$
        SELECT COALESCE(pg_catalog.sum(w) FILTER (WHERE w OPERATOR(pg_catalog.>) 0), 0),
               COALESCE(pg_catalog.sum(w) FILTER (WHERE w OPERATOR(pg_catalog.<) 0), 0),
               freshet.pending($1, $2, $3, $4)
        FROM (SELECT pg_catalog.sum(w) AS w FROM (
                  SELECT ROW(q.*)::pg_catalog.text COLLATE pg_catalog."C" AS r, 1 AS w FROM %s q
                  UNION ALL SELECT ROW(t.*)::pg_catalog.text, -1 FROM ONLY %s t) x
              GROUP BY r) x$compare$, freshet.object_name(d, 'query'), d.stream_table);
    concurrent_commit boolean;
    before text[];
BEGIN
    before := freshet.adopt_settings(d, freshet.settings_read(d));
    EXECUTE comparison INTO missing_rows, extra_rows, concurrent_commit USING p, g.snapshot, g.own_xid, g.own_step;
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true), freshet.swap_settings(before);
    extra_rows := -extra_rows;
    note := nullif(concat_ws(E'\n', VARIADIC p.nondeterminism
        || CASE WHEN NOT p.tracked AND d.refresh_mode <> 'full'
                THEN 'The query may have more than one right answer. ' || p.mode_reason END
        || CASE WHEN concurrent_commit THEN 'A writer committed meanwhile. Verify it outside a transaction.' END), '');
    result := CASE WHEN missing_rows + extra_rows = 0 THEN 'equal'
                   WHEN note IS NULL THEN 'different' ELSE 'different, but may be right' END;
END $$;
