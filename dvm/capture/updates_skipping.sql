-- The old and the new rows come in the same order. Usually the first pair shows that they differ.
            ${insert} WHERE (SELECT ${first_differs} FROM old_rows o, new_rows n LIMIT 1)${limit};
            GET DIAGNOSTICS written = ROW_COUNT;
            IF written OPERATOR(pg_catalog.=) 0 THEN
                SELECT CASE WHEN pg_catalog.bool_or(${differ}) IS NOT TRUE THEN pg_catalog.count(*) END INTO skipped
                FROM (SELECT pg_catalog.row_number() OVER () AS i${values} FROM old_rows x) o
                FULL JOIN (SELECT pg_catalog.row_number() OVER () AS i${values} FROM new_rows x) n
                    ON o.i OPERATOR(pg_catalog.=) n.i;
                IF skipped IS NULL THEN
                    ${insert}${limit};
                    GET DIAGNOSTICS written = ROW_COUNT;
                ELSE
                    PERFORM (SELECT 1 FROM ${skips} WHERE pg_catalog.int8eq(pg_catalog.pg_column_size(xmin), i))
                    FROM (SELECT pg_catalog.generate_series(1, skipped) AS i) x;
                END IF;
            END IF;
