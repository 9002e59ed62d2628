-- This stays empty. It is scanned once for each updated row that is not logged, so that the server's counts
-- still account for every row: see freshet.is_mid_write().
DO ${define_skips:B};

-- This is never called. The server keeps its column references right across renames and dumps, and
-- refuses to drop or retype those columns, as it would for a view. It also goes with any other
-- object that the trigger function needs, so that all of this is made again. Its first column says
-- whether updates that change none of the others are skipped.
CREATE OR REPLACE FUNCTION ${columns}() RETURNS SETOF record LANGUAGE sql
BEGIN ATOMIC SELECT ${present} AS present${items} FROM ${table} x WHERE NULL::${skips} IS NULL${parts}; END;

-- That select list as it is spelled now, or NULL once the function is gone.
CREATE OR REPLACE FUNCTION ${list}() RETURNS text LANGUAGE sql STABLE
RETURN substring(pg_get_function_sqlbody(to_regprocedure(${anchor:L}))
    FROM 'SELECT ((?:true|false) AS "?present"?(?:,\s+(?:"?x"?\.)?(?:"(?:[^"]|"")*"|[^\s,"]+) AS "?c\w+"?)*)');

-- "same" gives the source while the list is spelled as the trigger function has it, and the owner
-- may read it. It is labelled immutable, so it folds to a constant, which any change to the source
-- makes the server plan again.
DO ${define_same:B};

-- The trigger function reaches the catalog only through this, which is bound to it by OID.
CREATE OR REPLACE FUNCTION ${cap}() RETURNS void LANGUAGE sql RETURN freshet.cap_log(${log:L});

SELECT freshet.ignore_copied_rows(name, 'pg_trigger_depth() = 0'), freshet.log_truncations(name)
FROM unnest(ARRAY[${log:L}, ${chunks:L}]::regclass[]) name;

${unpack}
CREATE OR REPLACE FUNCTION ${capture}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
AS ${body:B};
-- Checking its text has compiled a copy that no trigger uses.
SELECT freshet.release_function(${capture:L});

INSERT INTO freshet.own_logs (owner, owner_schema, name, source, capture, columns)
VALUES (quote_ident(current_user)::regrole, ${owner_schema:L}, ${name:L}, ${source:L}, 'trigger',
        (ARRAY['w'${logged}${every_update}])[2:])
ON CONFLICT (owner, owner_schema, name) DO UPDATE
SET cluster_id = excluded.cluster_id, source = excluded.source, columns = excluded.columns,
    changed_at = excluded.changed_at;
