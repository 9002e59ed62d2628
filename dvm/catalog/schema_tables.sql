-- The catalog's tables. Every role may read them, so they hold nothing secret, and nothing that
-- cannot be rebuilt: a stream table is defined by schema objects alone (see freshet.definitions).
-- An owner writes its own rows through the own_* views.

CREATE SCHEMA freshet;
DO $$BEGIN
    EXECUTE format('COMMENT ON SCHEMA freshet IS %L', 'The catalog of stream tables, installed by ' || current_user);
END$$;

-- Its name is the version of the catalog's format.
CREATE FUNCTION freshet.format_2() RETURNS integer LANGUAGE sql IMMUTABLE RETURN 2;

-- The restore marker. A restore makes this constraint late, so it shows how far that has come.
-- See catalog_restoring.sql.
CREATE UNLOGGED TABLE freshet.landmark (
    id integer PRIMARY KEY CONSTRAINT after_triggers REFERENCES freshet.landmark
);

-- The scheduler's settings that also hold while no scheduler runs. It has at most one row.
CREATE TABLE freshet.stored_limits (max_backlog bigint PRIMARY KEY);
CREATE FUNCTION freshet.max_backlog() RETURNS bigint LANGUAGE sql STABLE
RETURN coalesce((SELECT max(max_backlog) FROM freshet.stored_limits), 5000000);

-- Transaction ids and OIDs mean nothing after a restore. Rows count only if this is unchanged.
CREATE FUNCTION freshet.cluster_id() RETURNS text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (pg_control_system()).system_identifier || '/' || 'freshet'::regnamespace::oid;
END $$;

-- A change that took longer to apply than recomputing would have. See schema_costs.sql.
CREATE TYPE freshet.costly_change AS (
    logs name[],
    rows bigint[],      -- from how many in each of those a change is like it
    skips integer,      -- how many more like it are to be recomputed without a try
    next_skips integer, -- and how many, if the try after those is costly too
    number bigint       -- the refresh that last met one
);

-- How far a stream table has come. With no snapshot, the next refresh recomputes it.
CREATE TABLE freshet.progress (
    owner oid,
    owner_schema name,
    prefix name,
    cluster_id text NOT NULL DEFAULT freshet.cluster_id(),
    number bigint NOT NULL DEFAULT 0,          -- counts its refreshes
    snapshot pg_snapshot,
    own_xid xid8,
    own_step bigint,                           -- which of that transaction's log rows it has consumed
    writing integer,                           -- the trigger depth at which writes pass the guard; NULL at commit
    storage_hash text,
    stamps text[],                             -- of the sources without triggers; see freshet.stamps()
    newer_code text[],                         -- see freshet.newer_code()
    foreign_key_version text,                  -- see freshet.foreign_key_version()
    distrusted text[] NOT NULL DEFAULT '{}',   -- the ids of foreign keys that were gone around
    state_lost boolean NOT NULL DEFAULT false, -- the table is right, but its stages are not
    refreshed_at timestamptz,
    data_as_of timestamptz,
    compared_at timestamptz,                   -- when every source was last compared with its copy
    bypassed_at timestamptz,                   -- and when that last found what the proxy knew nothing of
    full_seconds float8,                       -- the last recomputation, and the sources' size then
    full_rows float8,
    query_share float8,                        -- the part of one that running only the query takes
    too_large_at bigint,                       -- the number of the last one, if its change was found too large
    delta_seconds float8,                      -- what a recent large change would take, at that size
    delta_rows float8,
    untried_share float8,                      -- see freshet.budget()
    fan_out_rate float8,                       -- see freshet.fan_out_rate()
    costly_changes freshet.costly_change[] NOT NULL DEFAULT '{}',
    planned_sizes integer[],                   -- see freshet.review_plans()
    last_action text,
    last_duration interval,
    error_code text,
    PRIMARY KEY (owner, owner_schema, prefix)
) WITH (fillfactor = 20, vacuum_truncate = off);

CREATE TABLE freshet.logs (
    owner oid,
    owner_schema name,
    name name,
    cluster_id text NOT NULL DEFAULT freshet.cluster_id(),
    source oid NOT NULL,
    columns text[] NOT NULL,
    capture text NOT NULL,                    -- 'trigger' if it holds rows, or 'proxy' if it holds keys
    key_queue oid,                            -- where keys go; only freshet.make_key_queue() can set it
    immediate boolean NOT NULL DEFAULT false, -- the source's writers lock and refresh immediate tables
    changed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (owner, owner_schema, name)
);
CREATE INDEX ON freshet.logs (source) WHERE capture = 'proxy';

-- How many rows each refresh applied is not for everyone: see freshet.change_counts().
CREATE TABLE freshet.history (
    owner oid,
    owner_schema name,
    prefix name,
    number bigint,
    started_at timestamptz NOT NULL,
    duration interval NOT NULL,
    action text NOT NULL,
    scheduled boolean NOT NULL,
    error_code text,
    PRIMARY KEY (owner, owner_schema, prefix, number)
) WITH (vacuum_truncate = off);
CREATE INDEX ON freshet.history (started_at);

-- The problems in freshet.health that have been seen, and whether listeners were told.
CREATE TABLE freshet.alerts (subject text, kind text, announced boolean NOT NULL, PRIMARY KEY (subject, kind));

CREATE TABLE freshet.subscribers (
    ticket bytea PRIMARY KEY, -- a hash of the secret that the subscriber holds
    stream_table oid NOT NULL,
    role oid NOT NULL,
    schema_hash text NOT NULL,
    taken bigint NOT NULL,    -- the last refresh that it has had
    taking bigint NOT NULL,   -- and the last that it is being sent
    seen_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at timestamptz NOT NULL DEFAULT clock_timestamp() + interval '1 hour'
) WITH (fillfactor = 20, vacuum_truncate = off);

-- SQL on its way through a runner. A row never outlives the call that made it.
CREATE UNLOGGED TABLE freshet.jobs (
    xid xid8 NOT NULL DEFAULT pg_current_xact_id(),
    depth integer NOT NULL,
    owner oid NOT NULL,
    sql text NOT NULL,
    returns_rows boolean NOT NULL,
    answer json,
    PRIMARY KEY (xid, depth)
);

-- The statements that a transaction is in the middle of, on the sources of an owner schema's immediate tables,
-- and the logs that they have written. A row never outlives the outermost one.
CREATE UNLOGGED TABLE freshet.open_writes (
    xid xid8 NOT NULL DEFAULT pg_current_xact_id(),
    owner oid NOT NULL,
    owner_schema name NOT NULL,
    depth integer NOT NULL,
    logs name[] NOT NULL,
    PRIMARY KEY (xid, owner, owner_schema)
);

-- A crash empties unlogged tables and leaves no other trace. It empties this one too.
CREATE UNLOGGED TABLE freshet.crash_marker (token uuid PRIMARY KEY);

-- While an old snapshot is open, every version of a row stays, and a lookup of its key passes them oldest first.
-- This reads the index backwards, and so usually finds the present one at once.
CREATE FUNCTION freshet.newest_progress(of_owner oid, in_schema name, of_prefix name)
RETURNS TABLE (whole freshet.progress, place tid) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT g, ctid FROM freshet.progress g
    WHERE (owner, owner_schema) = (of_owner, in_schema) AND prefix BETWEEN of_prefix AND of_prefix
    ORDER BY prefix DESC LIMIT 1;
END;

CREATE VIEW freshet.own_progress AS
    SELECT *, ctid AS place FROM freshet.progress WHERE pg_has_role(owner, 'USAGE') WITH CHECK OPTION;
CREATE VIEW freshet.own_writing AS
    SELECT owner, owner_schema, prefix, writing, cmin AS command, ctid AS place FROM freshet.progress
    WHERE pg_has_role(owner, 'USAGE');
CREATE VIEW freshet.own_logs AS
    SELECT * FROM freshet.logs WHERE pg_has_role(owner, 'USAGE') WITH CHECK OPTION;
CREATE VIEW freshet.own_history AS
    SELECT * FROM freshet.history WHERE pg_has_role(owner, 'USAGE') WITH CHECK OPTION;
CREATE VIEW freshet.own_open_writes AS
    SELECT *, ctid AS place FROM freshet.open_writes WHERE pg_has_role(owner, 'USAGE') WITH CHECK OPTION;
CREATE VIEW freshet.own_jobs AS
    SELECT * FROM freshet.jobs WHERE pg_has_role(owner, 'USAGE') WITH CHECK OPTION;

-- A stream table is a table with a guard trigger. The trigger's arguments are the options, and its
-- function, <prefix>$guard, gives the schema and the name prefix of the table's other objects.
CREATE VIEW freshet.definitions AS
    SELECT t.tgrelid::regclass AS stream_table, p.proowner AS owner, n.nspname AS owner_schema,
           left(p.proname, -6)::name AS prefix,
           a.options[1] AS schedule, a.options[2] AS refresh_mode, a.options[3] AS capture,
           a.options[4] = 'suspended' AS suspended,
           make_interval(secs => substring(a.options[5] FROM '^[0-9]{1,10}(?:[.][0-9]+)?')::float8) AS period
    FROM pg_trigger t
    JOIN pg_proc p ON p.oid = t.tgfoid
    JOIN pg_namespace n ON n.oid = p.pronamespace,
    LATERAL string_to_array(encode(t.tgargs, 'escape'), E'\\000') a(options)
    WHERE t.tgname = 'freshet_guard';

-- The role that runs scheduled refreshes: the catalog's owner, unless that has named another.
CREATE FUNCTION freshet.service() RETURNS oid LANGUAGE sql STABLE
RETURN (SELECT coalesce((SELECT min(grantee) FROM pg_proc, aclexplode(proacl)
                         WHERE (proname, pronamespace) = ('keeper', n.oid) AND grantee NOT IN (0, nspowner)), nspowner)
        FROM pg_namespace n WHERE nspname = 'freshet');

CREATE FUNCTION freshet.object_name(d freshet.definitions, part text) RETURNS text
LANGUAGE sql STABLE RETURN format('%I.%I', d.owner_schema, d.prefix || '$' || part);

-- These look in the catalog tables, as to_regclass() needs the use of the schema. A function in SQL would be
-- planned again for each statement that calls it.
CREATE FUNCTION freshet.relation_in(owner_schema name, name text) RETURNS oid LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE c.relname = relation_in.name::name AND n.nspname = owner_schema);
END $$;

CREATE FUNCTION freshet.function_in(owner_schema name, name text) RETURNS oid LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT min(p.oid) FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
            WHERE p.proname = function_in.name::name AND n.nspname = owner_schema);
END $$;

-- The statement that drops an object. It is empty if the object has gone since a snapshot listed it, when a cast to
-- regclass or the like would give a number in place of its name.
CREATE FUNCTION freshet.drop_statement(catalog regclass, object oid, behavior text DEFAULT 'CASCADE') RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT concat('DROP ' || type || ' IF EXISTS ' || identity || ' ' || behavior || ';')
        FROM pg_identify_object(catalog, object, 0));

-- A row if a role owns such a function. Unlike a boolean, that is inlined into a query over all tables.
CREATE FUNCTION freshet.owned_function(role oid, owner_schema name, name text) RETURNS SETOF oid LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT p.oid FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
    WHERE p.proname = owned_function.name::name AND n.nspname = owner_schema AND proowner = role OFFSET 0;
END;

CREATE FUNCTION freshet.owns_function(role oid, owner_schema name, name text) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM freshet.owned_function(role, owner_schema, name));

-- Deletes the rows of objects that are gone, or that REASSIGN OWNED has given away. No right is needed
-- for that, and none to delete is granted, since it would let a role lock the table. It leaves the rows
-- that someone else is deleting, except the program that is named: that one's place is needed, and the
-- other may roll back.
CREATE FUNCTION freshet.forget(in_schema name DEFAULT NULL, of_prefix name DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    here text := freshet.cluster_id();
BEGIN
    DELETE FROM freshet.programs
    WHERE (owner_schema, prefix) = (in_schema, of_prefix)
      AND (schema_hash IS NULL OR freshet.function_in(owner_schema, prefix || '$recompute') IS NULL);
    DELETE FROM freshet.programs WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM freshet.programs
        WHERE cluster_id <> here
           OR NOT EXISTS (SELECT FROM freshet.owned_function(owner, owner_schema, prefix || '$recompute'))
        FOR UPDATE SKIP LOCKED));
    WITH gone AS (
        DELETE FROM freshet.progress WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM freshet.progress
            WHERE cluster_id <> here
               OR NOT EXISTS (SELECT FROM freshet.owned_function(owner, owner_schema, prefix || '$guard'))
            FOR UPDATE SKIP LOCKED))
        RETURNING owner, owner_schema, prefix),
    inspected AS (
        DELETE FROM freshet.inspections WHERE ctid = ANY (ARRAY(
            SELECT s.ctid FROM freshet.inspections s JOIN gone USING (owner, owner_schema, prefix)
            FOR UPDATE OF s SKIP LOCKED)))
    DELETE FROM freshet.history WHERE ctid = ANY (ARRAY(
        SELECT h.ctid FROM freshet.history h JOIN gone USING (owner, owner_schema, prefix)
        FOR UPDATE OF h SKIP LOCKED));
    DELETE FROM freshet.logs WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM freshet.logs
        WHERE cluster_id <> here OR NOT EXISTS (
            SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
            WHERE (relname, nspname, relowner) = ((name || '#log')::name, owner_schema, owner) OFFSET 0)
        FOR UPDATE SKIP LOCKED));
END $$;
