${log_head}
            IF written OPERATOR(pg_catalog.=) ${head} THEN
                -- The rest are packed, but for the large ones and those that do not fill a chunk.
                -- Noting that a large one was passed over saves looking for them otherwise.
                OPEN portal NO SCROLL FOR SELECT x.* FROM (${rows} OFFSET ${head}) x
                WHERE ${is_small} OR pg_catalog.set_config('freshet.large_rows', 'on', true) IS NULL;
                LOOP
                    SELECT pg_catalog.array_agg(x.w) AS w${aggregates}
                    INTO chunk FROM ${fetch}(portal) x (w pg_catalog.int2${definitions});
                    EXIT WHEN chunk.w[${size}] IS NULL;
                    INSERT INTO ${chunks} (w${logged}) VALUES (chunk.w${arrays});
                    written := written OPERATOR(pg_catalog.+) ${size};
                END LOOP;
                CLOSE portal;
                INSERT INTO ${log} (w${logged}) SELECT pg_catalog.unnest(chunk.w)${elements};
                IF pg_catalog.current_setting('freshet.large_rows', true) OPERATOR(pg_catalog.=) 'on' THEN
                    INSERT INTO ${log} (w${logged})
                    SELECT x.* FROM (${rows} OFFSET ${head}) x WHERE NOT (${is_small});
                    GET DIAGNOSTICS large = ROW_COUNT;
                    written := written OPERATOR(pg_catalog.+) large;
                END IF;
            END IF;
