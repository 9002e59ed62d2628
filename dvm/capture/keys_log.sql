SELECT freshet.make_inbox(${home:L});
CREATE OR REPLACE VIEW ${log} AS SELECT xid, step, key FROM ${mail:I}.inbox WHERE log = ${name:L};
CREATE OR REPLACE FUNCTION ${read}(since pg_snapshot, own xid8, own_step bigint, most bigint)
RETURNS SETOF ${log} LANGUAGE sql STABLE AS ${reading:B};

SELECT freshet.forget(), freshet.trim_keys(${home:L}, ${name:L});
INSERT INTO freshet.own_logs (owner, home, name, source, columns, keyed)
VALUES (quote_ident(current_user)::regrole, ${home:L}, ${name:L}, ${source:L}, '{}', true)
ON CONFLICT (owner, home, name) DO UPDATE
SET witness = excluded.witness, source = excluded.source, changed_at = excluded.changed_at;
SELECT freshet.make_inbox(${home:L});
