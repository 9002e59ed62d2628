-- Writing a stream table's rows where its program's own statement will not do: when a foreign key
-- references the table, and when there is no program. Equal rows are left alone, and a row whose
-- referenced key is still in the answer is updated, so that no ON DELETE action fires for it.
--
-- The functions that write have no search_path of their own, since the table's triggers need the
-- caller's. So they name everything with its schema.

CREATE FUNCTION freshet.is_referenced(relation regclass) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgisinternal AND tgtype & 8 > 0);
END $$;

-- For each row that arrives, the address of the leaving row with the same referenced key, or NULL.
-- Where several keys are referenced, the primary key decides first.
CREATE FUNCTION freshet.pair_rows(relation regclass, leaving tid[], arriving anyarray) RETURNS tid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    places tid[] := array_fill(NULL::tid, ARRAY[cardinality(arriving)]);
    same_key text;
BEGIN
    FOR same_key IN
        SELECT (SELECT string_agg(format('(o.r).%1$I OPERATOR(%2$s.%3$s) (a.r).%1$I',
                                         attname, oprnamespace::regnamespace, oprname), ' AND ')
                FROM unnest(confkey, conppeqop) k (number, equals)
                JOIN pg_attribute ON (attrelid, attnum) = (relation, number) JOIN pg_operator o ON o.oid = equals)
        FROM pg_constraint c JOIN pg_index ON indexrelid = conindid
        WHERE c.oid IN (SELECT tgconstraint FROM pg_trigger WHERE tgrelid = relation) AND confrelid = relation
        GROUP BY 1 ORDER BY bool_or(indisprimary) DESC, min(conindid)
    LOOP
        EXECUTE format($pair$
            WITH a AS (SELECT unnest($2) AS r, unnest($3) AS t, generate_series(1, cardinality($2)) AS n),
            o AS MATERIALIZED (
                SELECT l.t, (x.*)::%1$s AS r FROM (SELECT unnest($1) EXCEPT SELECT unnest($3)) l (t)
                JOIN ONLY %1$s x ON x.ctid = l.t)
            SELECT ARRAY(SELECT coalesce(a.t, m.t) FROM a LEFT JOIN (
                             SELECT DISTINCT ON (o.t) o.t, n FROM o JOIN a ON a.t IS NULL AND %2$s) m USING (n)
                         ORDER BY n)$pair$, relation, same_key)
        INTO places USING leaving, arriving, places;
    END LOOP;
    RETURN places;
END $$;

-- A statement that deletes the rows at $1 that are not in $3, puts each row of $2 in the place that
-- $3 gives it, and inserts those that have none. Each write waits for the one before it.
CREATE FUNCTION freshet.writing_statement(relation regclass) RETURNS text LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
RETURN format($write$
    WITH a AS (SELECT pg_catalog.unnest($2) AS r, pg_catalog.unnest($3) AS t),
    deleted AS (DELETE FROM ONLY %1$s x
                USING (SELECT pg_catalog.unnest($1) EXCEPT SELECT pg_catalog.unnest($3)) l (t)
                WHERE x.ctid OPERATOR(pg_catalog.=) l.t RETURNING 1),
    updated AS (UPDATE ONLY %1$s x SET (%2$s) = ROW((a.r).*) FROM a
                WHERE x.ctid OPERATOR(pg_catalog.=) a.t AND (SELECT pg_catalog.count(*) FROM deleted) IS NOT NULL
                RETURNING 1)
    INSERT INTO %1$s SELECT (r).* FROM a WHERE t IS NULL AND (SELECT pg_catalog.count(*) FROM updated) IS NOT NULL
    $write$, relation, (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
                        WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped));

-- Rows that exchange values under a unique index cannot be updated one by one. This statement first
-- gives the rows at $3 values that no row has or gets from $2, and returns their new places.
CREATE FUNCTION freshet.parking_statement(relation regclass) RETURNS text LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
RETURN (
    WITH indexed AS (
        SELECT number, bool_or(pg_get_indexdef(indexrelid) LIKE '% NULLS NOT DISTINCT%') AS has_equal_nulls
        FROM pg_index, LATERAL (
            SELECT unnest(indkey[0:indnkeyatts - 1])
            UNION SELECT refobjsubid FROM pg_depend
            WHERE (classid, objid, refobjid) = ('pg_class'::regclass, indexrelid, relation)) c (number)
        WHERE indrelid = relation AND (indisunique OR indisexclusion) AND indimmediate
          AND number NOT IN (SELECT unnest(confkey) FROM pg_constraint WHERE confrelid = relation)
        GROUP BY 1)
    SELECT format($park$
        WITH a AS (SELECT pg_catalog.unnest($2) AS r, pg_catalog.unnest($3) AS t,
                          pg_catalog.generate_series(1, pg_catalog.cardinality($2)) AS n),
        parked AS (UPDATE ONLY %s x SET %s FROM a WHERE x.ctid OPERATOR(pg_catalog.=) a.t RETURNING a.n, x.ctid AS t)
        SELECT ARRAY(SELECT parked.t FROM a LEFT JOIN parked ON parked.n OPERATOR(pg_catalog.=) a.n ORDER BY a.n)
        $park$, relation, string_agg(format('%I = %s', attname, spare), ', '))
    FROM indexed JOIN pg_attribute ON (attrelid, attnum) = (relation, number) JOIN pg_type t ON t.oid = atttypid,
    LATERAL (SELECT CASE
        WHEN NOT (attnotnull OR typnotnull OR has_equal_nulls) THEN 'NULL'
        WHEN typcategory = 'S' OR t.oid = 'uuid'::regtype
            THEN format('pg_catalog.gen_random_uuid()::pg_catalog.text::%s', format_type(atttypid, atttypmod))
        WHEN typcategory IN ('N', 'D') THEN format(
            'GREATEST((SELECT pg_catalog.max(%1$I) FROM ONLY %2$s), (SELECT pg_catalog.max((r).%1$I) FROM a))'
            ' OPERATOR(pg_catalog.+) %3$s', attname, relation,
            CASE typcategory WHEN 'N' THEN 'a.n' ELSE 'pg_catalog.make_interval(days => a.n)' END) END) s (spare)
    WHERE spare IS NOT NULL HAVING count(*) > 0);

-- Replaces the rows at some addresses with others. Without `in_place`, that has tripped a unique index.
CREATE FUNCTION freshet.replace_rows(relation regclass, leaving tid[], arriving anyarray, in_place boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    places pg_catalog.tid[] := freshet.pair_rows(relation, leaving, arriving);
    parking pg_catalog.text;
    detail pg_catalog.text;
BEGIN
    IF in_place THEN
        EXECUTE freshet.writing_statement(relation) USING leaving, arriving, places;
        RETURN;
    END IF;
    parking := freshet.parking_statement(relation);
    leaving := ARRAY(SELECT pg_catalog.unnest(leaving) EXCEPT SELECT pg_catalog.unnest(places));
    BEGIN
        IF parking IS NOT NULL THEN
            EXECUTE parking INTO places USING leaving, arriving, places;
        END IF;
        EXECUTE freshet.writing_statement(relation) USING leaving, arriving, places;
    EXCEPTION WHEN unique_violation OR exclusion_violation OR check_violation OR data_exception THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
        RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, DETAIL = pg_catalog.ltrim(pg_catalog.concat(
            detail, ' Rows that a foreign key references are updated in place. If they exchange values under'
                    ' a unique constraint, make that constraint DEFERRABLE.'));
    END;
END $$;

-- The start of a statement: the addresses of the rows that must leave a table for it to equal a view or
-- another table, and the rows that must arrive.
CREATE FUNCTION freshet.difference_clause(relation regclass, model regclass) RETURNS text LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
RETURN format($difference$
    WITH change AS MATERIALIZED (
        SELECT r, pg_catalog.sum(w) AS w, pg_catalog.array_agg(t) FILTER (WHERE t IS NOT NULL) AS places
        FROM (SELECT ROW(q.*)::%1$s, 1, NULL::pg_catalog.tid FROM %2$s q
              UNION ALL SELECT (x.*)::%1$s, -1, x.ctid FROM ONLY %1$s x) x (r, w, t)
        GROUP BY r HAVING pg_catalog.int8ne(pg_catalog.sum(w), 0) ORDER BY r USING OPERATOR(pg_catalog.*<)),
    leaving AS (SELECT pg_catalog.unnest(places[1:pg_catalog.int8um(w)]) AS t FROM change),
    arriving AS (SELECT r, pg_catalog.generate_series(1, w) FROM change)
    $difference$, relation, model);

-- Makes a table equal to a view or to another table.
CREATE FUNCTION freshet.copy_rows(relation regclass, model regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    difference pg_catalog.text := freshet.difference_clause(relation, model);
BEGIN
    EXECUTE pg_catalog.format('LOCK ONLY %s IN ROW EXCLUSIVE MODE', relation);
    IF NOT freshet.is_referenced(relation) THEN
        EXECUTE pg_catalog.format(
            '%1$s, deleted AS (DELETE FROM ONLY %2$s x USING leaving l'
            ' WHERE x.ctid OPERATOR(pg_catalog.=) l.t RETURNING 1)'
            ' INSERT INTO %2$s SELECT (r).* FROM arriving WHERE (SELECT pg_catalog.count(*) FROM deleted) IS NOT NULL',
            difference,
            (pg_catalog.pg_identify_object('pg_catalog.pg_class'::pg_catalog.regclass, relation, 0)).identity);
        RETURN;
    END IF;
    -- The call is inside the statement, where the rows' type is known.
    difference := pg_catalog.concat(
        difference, 'SELECT freshet.replace_rows($1, ARRAY(TABLE leaving), ARRAY(SELECT r FROM arriving), $2)');
    BEGIN
        EXECUTE difference USING relation, true;
    EXCEPTION WHEN unique_violation OR exclusion_violation THEN
        EXECUTE difference USING relation, false;
    END;
END $$;
