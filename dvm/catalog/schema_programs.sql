-- What the compiler made of a stream table.
CREATE TABLE freshet.programs (
    owner oid,
    owner_schema name,
    prefix name,
    cluster_id text NOT NULL DEFAULT freshet.cluster_id(),
    stream_table oid NOT NULL,
    compiled_in xid8,             -- a transaction whose snapshot may be older than the capture
    schema_hash text,
    generation integer NOT NULL,  -- in the names of its stages
    semantic_hash text NOT NULL,  -- see freshet.semantic_hash()
    code_versions text[] NOT NULL,
    effective_mode text NOT NULL,
    mode_reason text,
    tracked boolean NOT NULL,     -- every input is captured
    polled boolean NOT NULL,      -- but some only by reading it anew, as a foreign table is
    uses_clock boolean NOT NULL,
    views oid[] NOT NULL,         -- what the query reads and calls, at any depth
    sources oid[] NOT NULL,
    parents oid[] NOT NULL,       -- the sources that are stream tables of the same owner
    compared oid[] NOT NULL,      -- the sources that are compared with a copy; see schema_capture.sql
    source_rows real[] NOT NULL,  -- what the statistics said of each source: see freshet.note_outgrown()
    routines oid[] NOT NULL,
    types oid[] NOT NULL,
    collations oid[] NOT NULL,
    searches_text boolean NOT NULL,    -- it uses a text search configuration or dictionary
    parses_dates boolean NOT NULL,     -- it casts text that could be 'now' or 'today'
    settings text[] NOT NULL,          -- the names of those that it reads, apart from the usual ones
    may_use_policies boolean NOT NULL, -- so that it may come to read others
    path text NOT NULL,                -- the search_path that its stages need
    has_table_code boolean NOT NULL DEFAULT false, -- the creator's has been added to that
    objects oid[] NOT NULL,       -- its stages, state tables and logs
    replaced oid[] NOT NULL,      -- those of earlier generations, which are dropped when they can be
    logs name[] NOT NULL,
    log_columns text[] NOT NULL,  -- each as log.column
    key_columns int2[] NOT NULL,  -- the stream table's rows are found by them; see schema_key_index.sql
    key_is_unique boolean NOT NULL, -- through a B-tree, and not by their hash
    key_index oid,
    stages text[] NOT NULL,       -- for EXPLAIN
    fallbacks text[] NOT NULL,    -- why parts of the query were planned more plainly
    constraints text[] NOT NULL,  -- the ids of the rows of freshet.constraints() that the plan relies on
    foreign_keys oid[] NOT NULL,  -- the rows of pg_constraint for the foreign keys among them
    checked_in xid8,              -- a transaction of Freshet's own in which their rows were checked
    lookups text[] NOT NULL,      -- each as {table oid, column, ...}: see SourceLookup
    nondeterminism text[] NOT NULL, -- for VERIFY: why a column has several right answers
    digest_fields text,           -- for the verifier: what all right answers agree on; see Digest
    risks text[] NOT NULL,        -- and the rows of freshet.risks that apply
    PRIMARY KEY (owner, owner_schema, prefix)
);
CREATE INDEX ON freshet.programs (stream_table);

CREATE VIEW freshet.own_programs AS
    SELECT * FROM freshet.programs WHERE pg_has_role(owner, 'USAGE') WITH CHECK OPTION;
