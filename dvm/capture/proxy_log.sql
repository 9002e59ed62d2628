SELECT freshet.make_key_queue(${owner_schema:L});
CREATE OR REPLACE VIEW ${log} AS SELECT xid, step, key FROM ${queue_schema:I}.inbox WHERE log = ${name:L};
CREATE OR REPLACE FUNCTION ${read}(since pg_snapshot, own xid8, own_step bigint, most bigint)
RETURNS SETOF ${log} LANGUAGE sql STABLE AS ${reading:B};

SELECT freshet.forget(), freshet.trim_keys(${owner_schema:L}, ${name:L});
INSERT INTO freshet.own_logs (owner, owner_schema, name, source, columns, capture)
VALUES (quote_ident(current_user)::regrole, ${owner_schema:L}, ${name:L}, ${source:L}, '{}', 'proxy')
ON CONFLICT (owner, owner_schema, name) DO UPDATE
SET cluster_id = excluded.cluster_id, source = excluded.source, changed_at = excluded.changed_at;
SELECT freshet.make_key_queue(${owner_schema:L});
