-- What the optimizer may take for granted about a table and its descendants.

-- A `kind` is 'unique', 'not null', 'foreign key', or 'index' for a B-tree and its first column.
-- An `id` is the same for as long as the constraint means the same.
CREATE FUNCTION freshet.constraints(relation oid)
RETURNS TABLE (id text, kind text, columns smallint[], referenced oid, referenced_columns smallint[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT concat_ws(' ', relation, c.kind, c.columns), c.kind, c.columns, NULL::oid, NULL::smallint[]
    FROM pg_class t, LATERAL (
        SELECT 'unique', ARRAY(SELECT unnest(indkey[0:indnkeyatts - 1]) ORDER BY 1) FROM pg_index
        WHERE indrelid = relation AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL
          AND indexprs IS NULL AND (relkind = 'p' OR NOT relhassubclass)
        UNION ALL
        SELECT 'not null', ARRAY[attnum] FROM pg_attribute
        WHERE attrelid = relation AND attnum > 0 AND attnotnull AND (relkind = 'p' OR NOT relhassubclass)
        UNION ALL
        SELECT 'index', ARRAY[indkey[0]]
        FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_am m ON m.oid = i.relam
        WHERE indrelid = relation AND amname = 'btree' AND indisvalid AND indpred IS NULL AND indkey[0] > 0
    ) c (kind, columns)
    WHERE t.oid = relation AND t.relkind IN ('r', 'p', 'm');
END $$;
