-- Records a program, and gives the generation of its stages.
SELECT freshet.store_program(d, jsonb_populate_record(NULL::freshet.programs, to_jsonb(p)), ${outline:L},
                             ${tells_types})
FROM freshet.definitions d, LATERAL (
    SELECT d.owner, d.owner_schema, d.prefix, d.stream_table::oid, ${generation} AS generation,
           CASE WHEN ${inside} THEN pg_current_xact_id() END AS compiled_in,
           ${mode:L} AS effective_mode, ${reason:L} AS mode_reason, ${tracked} AS tracked, ${polled} AS polled,
           ARRAY(SELECT s.stream_table::oid FROM freshet.definitions s
                 WHERE s.owner = d.owner AND s.stream_table = ANY (ARRAY[${sources}]::oid[])) AS parents,
           ARRAY[${compared}]::oid[] AS compared, ${clock} AS uses_clock, ARRAY[${views}]::oid[] AS views,
           ARRAY[${sources}]::oid[] AS sources, ARRAY[${routines}]::oid[] AS routines, ARRAY[${types}]::oid[] AS types,
           ARRAY[${logs}]::name[] AS logs, ARRAY[${log_columns}]::text[] AS log_columns,
           ARRAY(SELECT attnum FROM pg_attribute
                 WHERE attrelid = d.stream_table AND attname = ANY (ARRAY[${hashed}]::name[])) AS key_columns,
           ${key_is_unique} AS key_is_unique,
           ARRAY[${stages}]::text[] AS stages, ARRAY[${lookups}]::text[] AS lookups,
           ARRAY[${fallbacks}]::text[] AS fallbacks, ARRAY[${constraints}]::text[] AS constraints,
           ARRAY(SELECT freshet.foreign_key_oid(unnest(freshet.foreign_key_ids(ARRAY[${constraints}]::text[]))))
               AS foreign_keys,
           CASE WHEN NOT ${inside} THEN pg_current_xact_id() END AS checked_in,
           ARRAY[${nondeterminism}]::text[] AS nondeterminism, ${digest:L} AS digest_fields,
           ARRAY[${risks}]::text[] AS risks, ARRAY[${collations}]::oid[] AS collations,
           ${searches_text} AS searches_text, ${parses_dates} AS parses_dates, freshet.settings_read(d) AS settings,
           NOT ${tracked} AND (ARRAY[${routines}]::oid[] <> '{}'
                               OR EXISTS (SELECT FROM pg_class
                                          WHERE oid = ANY (ARRAY[${sources}]::oid[]) AND relrowsecurity))
               AS may_use_policies,
           ${path:L} AS path) p
WHERE d.stream_table = ${table:L}::oid
