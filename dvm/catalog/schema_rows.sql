-- Writing a stream table's rows where its program's own statement will not do: when a foreign key
-- references the table, when a trigger comes before each row, and when there is no program. Equal rows
-- are left alone, and a row whose referenced key is still in the answer is updated, so that no
-- ON DELETE action fires for it. If anything makes the outcome differ, the refresh fails.
--
-- The functions that write have no search_path of their own, since the table's triggers need the
-- caller's. So they name everything with its schema.

CREATE FUNCTION freshet.has_before_triggers(relation regclass) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgtype & 3 = 3);

-- Whether it has those, or is referenced. Every refresh asks, so it is one query with a cached plan.
CREATE FUNCTION freshet.needs_checked_writes(relation regclass) RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_trigger
                   WHERE tgrelid = relation AND (tgtype & 3 = 3 OR tgisinternal AND tgtype & 8 > 0));
END $$;

-- A statement that deletes the rows at $1 that are not in $3, puts each row of $2 in the place that
-- $3 gives it, and inserts those that have none. Each write waits for the one before it. It returns
-- whether the rows were written as given.
CREATE FUNCTION freshet.writing_statement(relation regclass) RETURNS text LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
RETURN format($write$
    WITH a AS (SELECT pg_catalog.unnest($2) AS r, pg_catalog.unnest($3) AS t),
    l (t) AS (SELECT pg_catalog.unnest($1) EXCEPT SELECT pg_catalog.unnest($3)),
    deleted AS (DELETE FROM ONLY %1$s x USING l WHERE x.ctid OPERATOR(pg_catalog.=) l.t RETURNING l.t),
    updated AS (UPDATE ONLY %1$s x SET (%2$s) = ROW((a.r).*) FROM a
                WHERE x.ctid OPERATOR(pg_catalog.=) a.t AND (SELECT pg_catalog.count(*) FROM deleted) IS NOT NULL
                RETURNING (x.*)::%1$s),
    inserted AS (INSERT INTO %1$s AS x SELECT (r).* FROM a
                 WHERE t IS NULL AND (SELECT pg_catalog.count(*) FROM updated) IS NOT NULL RETURNING (x.*)::%1$s)
    SELECT NOT EXISTS (TABLE l EXCEPT TABLE deleted) AND NOT EXISTS (
        SELECT FROM (SELECT r, 1 FROM a UNION ALL SELECT *, -1 FROM updated
                     UNION ALL SELECT *, -1 FROM inserted) x (r, w)
        GROUP BY r HAVING pg_catalog.int8ne(pg_catalog.sum(w), 0) ORDER BY r USING OPERATOR(pg_catalog.*<))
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

CREATE FUNCTION freshet.rows_changed(relation regclass) RETURNS bigint LANGUAGE sql
RETURN pg_stat_get_xact_tuples_deleted(relation) + pg_stat_get_xact_tuples_updated(relation);

-- Runs freshet.writing_statement(). The guard does not see a foreign key's action that comes back to
-- the table within that statement, so the rows are counted.
CREATE FUNCTION freshet.write_rows(relation regclass, leaving tid[], arriving anyarray, places tid[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    most pg_catalog.int8 := pg_catalog.int8pl(freshet.rows_changed(relation), (
        SELECT pg_catalog.count(DISTINCT t) FROM pg_catalog.unnest(pg_catalog.array_cat(leaving, places)) t));
    as_given pg_catalog.bool;
BEGIN
    EXECUTE freshet.writing_statement(relation) INTO as_given USING leaving, arriving, places;
    IF NOT as_given THEN
        RAISE triggered_action_exception USING
            MESSAGE = pg_catalog.format('a trigger changed or skipped a row of stream table %s', relation),
            HINT = 'A BEFORE trigger on a stream table must return NEW as it is, or OLD for a DELETE.';
    ELSIF pg_catalog.int8gt(freshet.rows_changed(relation), most) THEN
        RAISE foreign_key_violation USING
            MESSAGE = pg_catalog.format('a foreign key''s action would change stream table %s', relation),
            DETAIL = 'A row that is still in the answer references one that has left it.';
    END IF;
END $$;

-- Replaces the rows at some addresses with others. Without `in_place`, that has tripped a unique index.
CREATE FUNCTION freshet.replace_rows(relation regclass, leaving tid[], arriving anyarray, in_place boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    places pg_catalog.tid[];
    parking pg_catalog.text;
    detail pg_catalog.text;
    violated pg_catalog.text;
BEGIN
    IF NOT freshet.is_referenced(relation) THEN
        PERFORM freshet.write_rows(relation, leaving, arriving, CASE WHEN in_place THEN
                                       freshet.pair_unreferenced_rows(relation, leaving, arriving) END);
        RETURN;
    END IF;
    places := freshet.pair_rows(relation, leaving, arriving);
    IF in_place THEN
        PERFORM freshet.write_rows(relation, leaving, arriving, places);
        RETURN;
    END IF;
    parking := freshet.parking_statement(relation);
    leaving := ARRAY(SELECT pg_catalog.unnest(leaving) EXCEPT SELECT pg_catalog.unnest(places));
    BEGIN
        IF parking IS NOT NULL THEN
            EXECUTE parking INTO places USING leaving, arriving, places;
        END IF;
        PERFORM freshet.write_rows(relation, leaving, arriving, places);
    EXCEPTION WHEN unique_violation OR exclusion_violation OR check_violation OR data_exception THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, violated = CONSTRAINT_NAME;
        RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, CONSTRAINT = violated,
            DETAIL = pg_catalog.ltrim(pg_catalog.concat(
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
    IF NOT freshet.needs_checked_writes(relation) THEN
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
