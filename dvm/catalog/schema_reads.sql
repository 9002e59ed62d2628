-- What the proxy asks on a client's connection, before a read that freshet.consistency concerns.

-- The stream tables that this transaction has locked for a refresh.
CREATE FUNCTION freshet.held() RETURNS SETOF oid LANGUAGE sql
BEGIN ATOMIC
    SELECT p.stream_table FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
    JOIN freshet.programs p ON (p.stem || '$lock')::name = c.relname
                           AND quote_ident(p.home)::regnamespace = c.relnamespace
    WHERE l.pid = pg_backend_pid() AND l.mode = 'ExclusiveLock';
END;

-- The names of these stream tables, and of those that tables and views of these names read.
CREATE FUNCTION freshet.reached(known oid[], names name[]) RETURNS SETOF text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    reach oid[] := freshet.read_through(ARRAY(SELECT oid FROM pg_class WHERE relname = ANY (names)));
BEGIN
    RETURN QUERY
    SELECT d.stream_table::text FROM freshet.definitions d
    WHERE d.stream_table = ANY (known)
       OR d.stream_table = ANY (reach) AND NOT d.suspended AND d.capture = 'trigger'
          AND (d.schedule = 'continuous' OR d.refresh_mode = 'immediate')
          AND ((freshet.state(d)).p).effective_mode <> 'full';
END $$;
