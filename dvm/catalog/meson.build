dvm_sql += files(
  'catalog_owner.sql', 'catalog_restoring.sql', 'schema_aggregates.sql', 'schema_altering.sql',
  'schema_callers.sql', 'schema_capture.sql', 'schema_clock_text.sql', 'schema_comparison.sql',
  'schema_compile.sql', 'schema_constraints.sql', 'schema_copies.sql', 'schema_costs.sql',
  'schema_definitions.sql', 'schema_delays.sql', 'schema_facts.sql', 'schema_fast_path.sql',
  'schema_feeds.sql', 'schema_fingerprints.sql', 'schema_generations.sql', 'schema_glossary.sql',
  'schema_grants.sql', 'schema_guard.sql', 'schema_health.sql', 'schema_hierarchies.sql',
  'schema_history.sql', 'schema_immediate.sql', 'schema_inputs.sql', 'schema_inspections.sql',
  'schema_inventory.sql', 'schema_key_index.sql', 'schema_keys.sql', 'schema_leftovers.sql',
  'schema_locks.sql', 'schema_logs.sql', 'schema_overloads.sql', 'schema_owner_schemas.sql',
  'schema_owners.sql', 'schema_pairing.sql', 'schema_pipelines.sql', 'schema_plans.sql',
  'schema_private_settings.sql', 'schema_programs.sql', 'schema_programs_grants.sql',
  'schema_publications.sql', 'schema_queues.sql', 'schema_reads.sql', 'schema_refresh.sql',
  'schema_reliance.sql', 'schema_rows.sql', 'schema_runners.sql', 'schema_session.sql',
  'schema_settings.sql', 'schema_status.sql', 'schema_storage.sql', 'schema_strategies.sql',
  'schema_table_code.sql', 'schema_tables.sql', 'schema_verifier.sql', 'schema_verify.sql',
  'schema_views.sql', 'upgrade_finish.sql', 'upgrade_status.sql',
)
dvm_sources += files(
  'catalog.c', 'upgrade.c',
)
