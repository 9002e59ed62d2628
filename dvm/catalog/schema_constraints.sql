-- What the optimizer may take for granted about a table and its descendants.

-- Whether an operator class is the one by which `=`, DISTINCT and ORDER BY compare a type.
CREATE FUNCTION freshet.is_default_class(class oid, type oid) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (
    SELECT FROM pg_opclass k JOIN pg_am m ON m.oid = opcmethod JOIN pg_type t ON t.oid = opcintype,
                freshet.base_type(type, -1)
    WHERE k.oid = class AND opcdefault AND amname = 'btree'
      AND (opcintype = base OR (typtype = 'p' OR typispreferred) AND NOT EXISTS (
          SELECT FROM pg_opclass WHERE (opcmethod, opcintype, opcdefault) = (m.oid, base, true))));

-- A table's usable B-trees. `columns` has 0 for an expression, and for a column that the index compares in another
-- way than queries do. A partition's index can be invalid under a valid one.
CREATE FUNCTION freshet.btrees(relation oid) RETURNS TABLE (index oid, is_unique boolean, columns smallint[])
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT indexrelid, indisunique AND indimmediate,
           ARRAY(SELECT CASE WHEN attcollation = indcollation[n] AND freshet.is_default_class(indclass[n], atttypid)
                             THEN attnum ELSE '0' END
                 FROM generate_series(0, indnkeyatts - 1) n
                 LEFT JOIN pg_attribute ON (attrelid, attnum) = (relation, indkey[n]) ORDER BY n)
    FROM pg_index i
    WHERE indrelid = relation AND indpred IS NULL
      AND NOT EXISTS (SELECT FROM pg_index
                      WHERE indexrelid = ANY (freshet.descendants(ARRAY[i.indexrelid])) AND NOT indisvalid);
END $$;

-- The tables that must each declare a constraint for it to hold of a table with its descendants. The server keeps
-- a partitioned table's on all its partitions.
CREATE FUNCTION freshet.declaring_tables(relation oid) RETURNS oid[] LANGUAGE sql STABLE
RETURN CASE (SELECT relkind FROM pg_class WHERE oid = relation)
       WHEN 'p' THEN ARRAY[relation] ELSE freshet.descendants(ARRAY[relation]) END;

-- Whether a table is an ordinary one that no subscription writes to, and in no hierarchy. Only there does
-- a log tell a replica's writes from others.
CREATE FUNCTION freshet.stands_alone(relation oid) RETURNS boolean LANGUAGE sql STABLE
RETURN (SELECT relkind FROM pg_class WHERE oid = relation) = 'r'
       AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = relation)
       AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = relation)
       AND NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = relation);

-- Whether `=` between two columns means what a foreign key between them does.
CREATE FUNCTION freshet.compare_alike(one oid, one_column smallint, other oid, other_column smallint) RETURNS boolean
LANGUAGE sql STABLE
RETURN (SELECT a.attcollation = b.attcollation
               AND (x.base = y.base OR ARRAY[x.base, y.base]::regtype[] <@ '{int2,int4,int8}'
                    OR ARRAY[x.base, y.base]::regtype[] <@ '{text,varchar}')
        FROM pg_attribute a, freshet.base_type(a.atttypid, -1) x, pg_attribute b, freshet.base_type(b.atttypid, -1) y
        WHERE (a.attrelid, a.attnum, b.attrelid, b.attnum) = (one, one_column, other, other_column));

-- The foreign keys of a table that only a replica's write or a disabled trigger can go around, as both leave a trace:
-- see schema_reliance.sql. One with an action, such as CASCADE, is not among them. A trigger or a rule can skip that.
CREATE FUNCTION freshet.foreign_keys(relation oid)
RETURNS TABLE (key oid, columns smallint[], referenced oid, referenced_columns smallint[])
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT c.oid, conkey, confrelid, confkey FROM pg_constraint c
    WHERE conrelid = relation AND contype = 'f' AND convalidated AND NOT condeferrable
      AND ARRAY[confdeltype, confupdtype] <@ '{a,r}'
      AND freshet.stands_alone(conrelid) AND freshet.stands_alone(confrelid)
      AND (SELECT count(*) FROM pg_trigger WHERE tgconstraint = c.oid AND tgenabled IN ('O', 'A')) = 4
      AND EXISTS (SELECT FROM freshet.btrees(confrelid) b WHERE index = conindid AND 0 <> ALL (b.columns))
      AND (SELECT bool_and(freshet.compare_alike(conrelid, own, confrelid, theirs))
           FROM unnest(conkey, confkey) k (own, theirs));
END $$;

-- An `id` starts with the table's OID, and is the same for as long as the constraint means the same. The kinds are:
--   unique       no two rows have the same `columns`, unless one of those is NULL
--   not null     IS NULL is never true of the column; so not for a composite, whose fields may be
--   foreign key  a row with no NULL in `columns` has a partner with the same `referenced_columns`
--   index        a B-tree starts with the `columns`, and serves `=` and ranges on them; this says nothing of the rows
-- Nothing is enforced on a foreign table.
CREATE FUNCTION freshet.constraints(relation oid)
RETURNS TABLE (id text, kind text, columns smallint[], referenced oid, referenced_columns smallint[])
LANGUAGE plpgsql STABLE ROWS 20 SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    tables oid[] := freshet.declaring_tables(relation);
BEGIN
    IF EXISTS (SELECT FROM pg_class
               WHERE oid = ANY (freshet.descendants(ARRAY[relation])) AND relkind NOT IN ('r', 'p', 'm')) THEN
        RETURN;
    END IF;
    RETURN QUERY
    WITH btrees AS MATERIALIZED (SELECT t, b.* FROM unnest(tables) t, freshet.btrees(t) b),
    of_columns (t, kind, name) AS (
        SELECT t, 'index', attname FROM btrees b JOIN pg_attribute ON (attrelid, attnum) = (t, b.columns[1])
        UNION
        SELECT attrelid, 'not null', attname FROM pg_attribute
        WHERE attrelid = ANY (tables) AND attnum > 0 AND attnotnull
          AND (SELECT typtype FROM freshet.base_type(atttypid, -1) JOIN pg_type ON oid = base) <> 'c'
          AND NOT EXISTS (SELECT FROM pg_constraint
                          WHERE (conrelid, contype, conkey) = (attrelid, 'n', ARRAY[attnum]) AND NOT convalidated)),
    listed (kind, columns) AS (
        SELECT 'unique', ARRAY(SELECT DISTINCT unnest(b.columns) ORDER BY 1) FROM btrees b
        WHERE is_unique AND 0 <> ALL (b.columns) AND cardinality(tables) = 1
        UNION
        SELECT 'index', b.columns[1:n] FROM btrees b, generate_series(2, cardinality(b.columns)) n
        WHERE 0 <> ALL (b.columns[1:n]) AND cardinality(tables) = 1
        UNION
        SELECT c.kind, ARRAY[attnum] FROM of_columns c JOIN pg_attribute ON (attrelid, attname) = (relation, name)
        GROUP BY c.kind, attnum HAVING count(*) = cardinality(tables))
    SELECT concat_ws(' ', relation, l.kind, l.columns), l.kind, l.columns, NULL::oid, NULL::smallint[] FROM listed l
    UNION ALL
    -- Adding a foreign key anew checks its rows, so one that was distrusted gets another id then.
    SELECT concat_ws(' ', relation, 'foreign key', f.key), 'foreign key', f.columns, f.referenced, f.referenced_columns
    FROM freshet.foreign_keys(relation) f
    ORDER BY 2, 3, 1;
END $$;
