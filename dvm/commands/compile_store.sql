-- Records a program, with the shape of the catalog that it was compiled against.
INSERT INTO freshet.own_programs (owner, home, stem, stream_table, compiled_in, effective_mode,
    mode_reason, tracked, polled, parents, shadowed, uses_clock, views, sources,
    routines, types, objects, logs, log_columns, key_columns, stages,
    lookups, doubts, digest_fields, risks, collations, searches_text, parses_dates, settings, may_use_policies, path)
SELECT owner, home, stem, stream_table, CASE WHEN ${inside} THEN pg_current_xact_id() END, ${mode:L}, ${reason:L},
       ${tracked}, ${polled},
       ARRAY(SELECT stream_table FROM freshet.definitions s
             WHERE s.owner = d.owner AND s.stream_table = ANY (ARRAY[${sources}]::oid[])),
       ARRAY[${shadowed}]::oid[], ${clock},
       ARRAY[${views}]::oid[], ARRAY[${sources}]::oid[], ARRAY[${routines}]::oid[],
       ARRAY[${types}]::oid[],
       ARRAY(SELECT oid FROM pg_class
             WHERE relnamespace = quote_ident(home)::regnamespace AND relkind IN ('r', 'v')
               AND relname >= stem || '$0' AND relname < stem || '$:'
             UNION ALL
             SELECT freshet.relation_in(home, log || part)
             FROM unnest(ARRAY[${logs}]::text[]) log, unnest('{#log,#chunks}'::text[]) part),
       ARRAY[${logs}]::name[], ARRAY[${log_columns}]::text[],
       ARRAY(SELECT attnum FROM pg_attribute
             WHERE attrelid = stream_table AND attname = ANY (ARRAY[${hashed}]::name[])),
       ARRAY[${stages}]::text[], ARRAY[${lookups}]::text[], ARRAY[${doubts}]::text[],
       ${digest:L}, ARRAY[${risks}]::text[], ARRAY[${collations}]::oid[], ${searches_text}, ${parses_dates},
       freshet.settings_read(d),
       NOT ${tracked} AND (ARRAY[${routines}]::oid[] <> '{}'
                           OR EXISTS (SELECT FROM pg_class
                                      WHERE oid = ANY (ARRAY[${sources}]::oid[]) AND relrowsecurity)),
       ${path:L}
FROM freshet.definitions d WHERE stream_table = ${table:L}::oid;

UPDATE freshet.own_programs p SET shape = (freshet.fingerprint(d, ROW(p.*)::freshet.programs)).shape
FROM freshet.definitions d
WHERE d.stream_table = ${table:L}::oid AND (p.owner, p.home, p.stem) = (d.owner, d.home, d.stem);

SELECT freshet.start_progress(d), freshet.seal(home), freshet.stand_back(d) FROM freshet.definitions d
WHERE stream_table = ${table:L}::oid
