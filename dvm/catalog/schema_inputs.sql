-- What a query's answer depends on, apart from its tables' rows and its settings.

-- The part of a program's shape that covers those inputs.
CREATE FUNCTION freshet.input_shape(d freshet.definitions, p freshet.programs) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p.routines = '{}' AND p.types = '{}' THEN
        RETURN NULL;
    END IF;
    RETURN concat(
        ARRAY(SELECT (xmin, ctid) FROM pg_proc WHERE oid = ANY (p.routines) ORDER BY oid),
        ARRAY(SELECT (t.oid::regtype,
                      ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder),
                      ARRAY(SELECT (attname, atttypid, atttypmod) FROM pg_attribute
                            WHERE attrelid = t.typrelid AND attnum > 0 ORDER BY attnum))
              FROM pg_type t WHERE t.oid = ANY (p.types) ORDER BY t.oid));
END $$;
