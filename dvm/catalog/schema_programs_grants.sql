-- What an owner may record of its programs and their verification. See schema_grants.sql.

GRANT INSERT (owner, owner_schema, prefix, stream_table, compiled_in, effective_mode, mode_reason, tracked, polled,
              uses_clock, views, sources, parents, compared, routines, types, objects, logs, log_columns,
              key_columns, stages, lookups, nondeterminism, digest_fields, risks, collations, searches_text,
              parses_dates, settings, may_use_policies, path, schema_hash, generation, semantic_hash, code_versions,
              replaced, fallbacks, constraints, foreign_keys, checked_in, key_is_unique, source_rows),
      UPDATE (schema_hash, key_index, has_table_code, source_rows)
    ON freshet.own_programs TO PUBLIC;
GRANT INSERT (owner, owner_schema, prefix, stream_table, found_at), UPDATE (stream_table, found_at)
    ON freshet.own_differences TO PUBLIC;
GRANT INSERT (owner, owner_schema, prefix),
      UPDATE (schema_hash, layout, storage_hash, stamps, detaching, descendants, whole_tables, partitioned,
              named_classes, named_objects, tables, parents, children, class_rows, attribute_rows, namespace_rows,
              rule_rows, routine_rows, trigger_rows, index_rows, versions, context, fast_path)
    ON freshet.own_inspections TO PUBLIC;
