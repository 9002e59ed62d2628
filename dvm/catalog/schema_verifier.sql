-- The server's side of background verification. docs/verification.md has the policy.

-- When each stream table was last found to differ from its query.
CREATE TABLE freshet.differences (
    owner oid,
    owner_schema name,
    prefix name,
    stream_table oid NOT NULL,
    found_at timestamptz NOT NULL,
    PRIMARY KEY (owner, owner_schema, prefix)
);
CREATE VIEW freshet.own_differences AS
    SELECT * FROM freshet.differences WHERE pg_has_role(owner, 'USAGE') WITH CHECK OPTION;

-- The ways in which an answer can change with no trace in a log or the catalog.
CREATE VIEW freshet.risks (name, level, description) AS VALUES
    ('function', 2,
     'It calls a function that is marked IMMUTABLE. If that reads a table or the clock, mark it STABLE.'),
    ('replica', 2,
     'It reads a table of another owner, so writes with session_replication_role = replica are not captured.'),
    ('library', 1, 'It calls a function of a shared library, which may have been replaced.'),
    ('time zone', 1, 'It depends on the server''s time zone data, which may have been updated.'),
    ('collation', 1, 'It depends on a collation, whose library may have been updated.');

-- How likely a table is to differ, from 0 to 2. NULL if it cannot be compared, or need not be.
CREATE FUNCTION freshet.risk(p freshet.programs) RETURNS integer LANGUAGE sql STABLE
RETURN CASE WHEN p.digest_fields IS NULL OR p.polled THEN NULL
            WHEN EXISTS (SELECT FROM freshet.differences f
                         WHERE (f.owner, f.owner_schema, f.prefix, f.stream_table)
                             = (p.owner, p.owner_schema, p.prefix, p.stream_table))
            THEN 2
            ELSE (SELECT coalesce(max(level), 0) FROM freshet.risks WHERE name = ANY (p.risks)) END;

-- The state of the catalog that a table's rows rest on, or NULL if that has changed since its refresh.
CREATE FUNCTION freshet.catalog_basis(d freshet.definitions, p freshet.programs, g freshet.progress) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT concat(schema_hash, storage_hash, stamps) FROM freshet.fingerprint(d, p)
        WHERE (schema_hash, storage_hash, stamps) = (p.schema_hash, g.storage_hash, g.stamps));

-- The same, but only if the table should equal its query in this snapshot. Writes around the proxy
-- leave no trace, so a table that they could concern is known to be current only in its refresh.
CREATE FUNCTION freshet.current_basis(d freshet.definitions, p freshet.programs, g freshet.progress) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    basis text := freshet.catalog_basis(d, p, g);
BEGIN
    IF basis IS NULL OR p.digest_fields IS NULL OR g.snapshot IS NULL OR row_security_active(d.stream_table)
       OR g.state_lost AND p.parses_dates THEN
        RETURN NULL;
    ELSIF g.own_xid IS DISTINCT FROM pg_current_xact_id_if_assigned() THEN
        IF freshet.may_change_unnoticed(p)
           OR p.uses_clock AND p.effective_mode = 'full' OR freshet.is_due(d.stream_table, false, true) THEN
            RETURN NULL;
        END IF;
    ELSIF freshet.pending(p, g.snapshot, g.own_xid, g.own_step) THEN
        RETURN NULL;
    END IF;
    RETURN basis;
END $$;

-- As the owner, in a transaction or savepoint that is rolled back: the 'basis' of a stream table, or
-- the digest of the 'table' or of its 'query'. A digest is a count and a sum of hashes, so it takes
-- no memory and no temporary file. A record's hash is linear, and is mixed again before it is added.
CREATE FUNCTION freshet.digest(relation oid, part text) RETURNS text LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET jit = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    d freshet.definitions := freshet.definition(relation);
    state record := freshet.state(d);
    p freshet.programs := state.p;
    statement text;
    digest text;
BEGIN
    IF part = 'basis' THEN
        RETURN freshet.current_basis(d, p, state.g);
    END IF;
    statement := format(
        'SELECT pg_catalog.concat_ws(''/'', pg_catalog.count(*), pg_catalog.sum(pg_catalog.hashint8extended('
        'pg_catalog.hash_record_extended(ROW(%s), 0), 0))) FROM ONLY %s x %s', p.digest_fields,
        CASE part WHEN 'table' THEN relation
                  ELSE coalesce(freshet.relation_in(d.owner_schema,
                                                    freshet.generation_prefix(d.prefix, p.generation) || '0'),
                                freshet.relation_in(d.owner_schema, d.prefix || '$query')) END::regclass,
        (SELECT '(' || string_agg('c' || place, ', ' ORDER BY place) || ')' FROM freshet.columns_of(relation)));
    PERFORM set_config('freshet.source_bytes', sum(pg_relation_size(descendant))::text, true)
    FROM unnest(freshet.descendants(p.sources)) descendant;
    PERFORM freshet.adopt_settings(d);
    EXECUTE statement INTO digest;
    RETURN digest;
END $$;

-- Makes a temporary function through which the caller has freshet.digest() run as an owner. Its last
-- argument only makes it go with the owner schema, since it would keep its owner from being dropped.
CREATE FUNCTION freshet.make_digest_function(function text, owner oid, owner_schema name) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE OR REPLACE FUNCTION %1$s(oid, text, regclass = %3$L) RETURNS text LANGUAGE plpgsql'
                   ' SECURITY DEFINER SET search_path = pg_catalog, pg_temp'
                   ' AS ''BEGIN RETURN freshet.digest($1, $2); END''; ALTER FUNCTION %1$s OWNER TO %2$s',
                   function, owner::regrole, format('%I.creating', owner_schema));
END $$;

-- Makes the next refresh of a table recompute it, and says whether it did. It does not if the catalog has
-- left the basis of the comparison: TRUNCATE and new definitions show even to older snapshots.
CREATE FUNCTION freshet.note_difference(relation oid, basis text) RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d freshet.definitions := freshet.definition(relation);
    state record;
BEGIN
    EXECUTE format('LOCK %s IN EXCLUSIVE MODE', freshet.object_name(d, 'lock'));
    state := freshet.state(d);
    IF freshet.catalog_basis(d, state.p, state.g) IS DISTINCT FROM basis THEN
        RETURN false;
    END IF;
    UPDATE freshet.own_progress SET storage_hash = 'differs'
    WHERE (owner, owner_schema, prefix) = (d.owner, d.owner_schema, d.prefix);
    INSERT INTO freshet.own_differences VALUES (d.owner, d.owner_schema, d.prefix, relation, now())
    ON CONFLICT (owner, owner_schema, prefix) DO UPDATE SET stream_table = relation, found_at = now();
    RETURN true;
END $$;

-- Rows for freshet.health.
CREATE VIEW freshet.verification_problems AS
    SELECT d.stream_table, 'warning' AS severity, CASE WHEN waits THEN 'differs' ELSE 'repaired' END AS kind,
           format('At %s it was found to differ from its query. %s', date_trunc('second', found_at),
                  CASE WHEN waits THEN 'Its next refresh will recompute it.' ELSE 'It was recomputed.' END) AS problem,
           concat_ws(' ', CASE WHEN waits THEN format('Run REFRESH STREAM TABLE %s.', d.stream_table) END,
                     coalesce((SELECT string_agg(description, ' ' ORDER BY level DESC, name)
                               FROM freshet.risks WHERE name = ANY (p.risks)),
                              'Look for direct writes to it, and update PostgreSQL to its latest minor release.'))
               AS remedy
    FROM freshet.differences f JOIN freshet.definitions d USING (owner, owner_schema, prefix)
    JOIN freshet.progress g USING (owner, owner_schema, prefix)
    LEFT JOIN freshet.programs p USING (owner, owner_schema, prefix),
    LATERAL (SELECT g.storage_hash = 'differs') w (waits)
    WHERE f.stream_table = d.stream_table AND (waits OR found_at > statement_timestamp() - interval '1 day');
