-- Which of the rows that leave a stream table are updated into which of those that arrive.

CREATE FUNCTION freshet.is_referenced(relation regclass) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgisinternal AND tgtype & 8 > 0);
END $$;

-- The foreign keys that reference a table. `same_key` compares its rows o.r and a.r, and `refers`
-- compares o.r with a referencing row x.
CREATE FUNCTION freshet.references_to(relation regclass)
RETURNS TABLE (child regclass, index oid, has_action boolean, same_key text, refers text) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT conrelid::regclass, conindid, confdeltype IN ('c', 'n', 'd'),
           string_agg(format('(o.r).%1$I OPERATOR(%2$s.%3$s) (a.r).%1$I',
                             p.attname, s.oprnamespace::regnamespace, s.oprname), ' AND '),
           string_agg(format('(o.r).%I OPERATOR(%s.%s) x.%I',
                             p.attname, r.oprnamespace::regnamespace, r.oprname, f.attname), ' AND ')
    FROM pg_constraint c, unnest(confkey, conkey, conppeqop, conpfeqop) k (own, theirs, same, refers)
    JOIN pg_operator s ON s.oid = k.same JOIN pg_operator r ON r.oid = k.refers,
    LATERAL (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (confrelid, own)) p,
    LATERAL (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (conrelid, theirs)) f
    WHERE c.oid IN (SELECT tgconstraint FROM pg_trigger WHERE tgrelid = relation) AND confrelid = relation
    GROUP BY c.oid, 1, 2, 3;
END;

-- The start of a statement: `a` has the arriving rows of $2 with their places from $3, and `o` the
-- leaving rows at $1 that are not among those places.
CREATE FUNCTION freshet.unpaired_clause(relation regclass) RETURNS text LANGUAGE sql STABLE
RETURN format($unpaired$
    WITH a AS (SELECT unnest($2) AS r, unnest($3) AS t, generate_series(1, cardinality($2)) AS n),
    o AS MATERIALIZED (SELECT l.t, (x.*)::%1$s AS r FROM (SELECT unnest($1) EXCEPT SELECT unnest($3)) l (t)
                       JOIN ONLY %1$s x ON x.ctid = l.t)
    $unpaired$, relation);

-- For each row that arrives, the address of the leaving row with the same referenced key, or NULL.
-- Where several keys are referenced, the primary key decides first.
CREATE FUNCTION freshet.pair_rows(relation regclass, leaving tid[], arriving anyarray) RETURNS tid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    places tid[] := array_fill(NULL::tid, ARRAY[cardinality(arriving)]);
    unpaired text := freshet.unpaired_clause(relation);
    keys text[] := ARRAY(SELECT same_key FROM freshet.references_to(relation) JOIN pg_index ON indexrelid = index
                         GROUP BY 1 ORDER BY bool_or(indisprimary) DESC, min(index));
    key text;
    reference record;
    is_lost boolean;
BEGIN
    FOREACH key IN ARRAY keys LOOP
        EXECUTE unpaired || format($pair$
            SELECT ARRAY(SELECT coalesce(a.t, m.t) FROM a LEFT JOIN (
                             SELECT DISTINCT ON (o.t) o.t, n FROM o JOIN a ON a.t IS NULL AND %s) m USING (n)
                         ORDER BY n)$pair$, key)
        INTO places USING leaving, arriving, places;
    END LOOP;
    -- One key of a row can leave while another moves on to a row that stays.
    FOR reference IN SELECT * FROM freshet.references_to(relation) WHERE has_action AND cardinality(keys) > 1 LOOP
        EXECUTE unpaired || format('SELECT true FROM o JOIN a ON %s %s LIMIT 1', reference.same_key,
            CASE WHEN has_table_privilege(reference.child, 'SELECT') AND NOT row_security_active(reference.child)
                 THEN format('JOIN %s x ON %s', reference.child, reference.refers) END)
        INTO is_lost USING leaving, arriving, places;
        IF is_lost THEN
            RAISE foreign_key_violation USING
                MESSAGE = format('a key that %s references moves from a deleted row of stream table %s to another',
                                 reference.child, relation),
                DETAIL = 'Its ON DELETE action would fire although the key is still in the answer.',
                HINT = 'Reference one key of the stream table only, or give that foreign key no ON DELETE action.';
        END IF;
    END LOOP;
    RETURN places;
END $$;

-- The same by the key of the table's program, as that would pair them, if nothing references the table.
CREATE FUNCTION freshet.pair_unreferenced_rows(relation regclass, leaving tid[], arriving anyarray) RETURNS tid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    places tid[] := '{}';
    key text := (SELECT string_agg(format('(r).%I', attname), ', ') FROM pg_attribute
                 WHERE attrelid = relation AND NOT attisdropped
                   AND attnum = ANY (((freshet.state(freshet.definition(relation))).p).key_columns));
BEGIN
    EXECUTE freshet.unpaired_clause(relation) || format($pair$
        SELECT ARRAY(SELECT o.t FROM (SELECT n, %1$s FROM a) a LEFT JOIN (SELECT t, %1$s FROM o) o USING (h, i)
                     ORDER BY n)$pair$,
        format('%1$s AS h, row_number() OVER (PARTITION BY %1$s) AS i',
               format('hash_record_extended(ROW(%s), 0)', key)))
    INTO places USING leaving, arriving, places;
    RETURN places;
END $$;
