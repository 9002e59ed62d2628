IF written OPERATOR(pg_catalog.=) ${head} THEN
            -- The rest are packed, but for the large ones and those that do not fill a chunk.
            ${open}
            LOOP
                SELECT pg_catalog.array_agg(x.w) AS w${aggregates}
                INTO chunk FROM ${fetch}(portal) x (w pg_catalog.int2${definitions});
                EXIT WHEN chunk.w[${size}] IS NULL;
                INSERT INTO ${chunks} (w${logged}) VALUES (chunk.w${arrays});
                written := written OPERATOR(pg_catalog.+) ${size};
            END LOOP;
            CLOSE portal;
            INSERT INTO ${log} (w${logged}) SELECT pg_catalog.unnest(chunk.w)${elements};
            ${log_large}
        END IF;
