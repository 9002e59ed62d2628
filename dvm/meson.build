dvm_sql = files(
  'capture/capture_find.sql', 'capture/capture_triggers.sql', 'capture/capture_unread.sql',
  'capture/chunks_packing.sql', 'capture/chunks_reading.sql', 'capture/chunks_table.sql',
  'capture/keys_find.sql', 'capture/keys_log.sql', 'capture/log_functions.sql',
  'capture/log_reading.sql', 'capture/log_stored.sql', 'capture/log_table.sql',
  'capture/log_trigger.sql', 'capture/immediate_triggers.sql',
  'catalog/catalog_owner.sql', 'catalog/catalog_restoring.sql', 'catalog/upgrade_finish.sql',
  'catalog/upgrade_status.sql', 'catalog/schema_aggregates.sql', 'catalog/schema_altering.sql',
  'catalog/schema_callers.sql', 'catalog/schema_compile.sql', 'catalog/schema_costs.sql',
  'catalog/schema_definitions.sql', 'catalog/schema_feeds.sql', 'catalog/schema_fingerprints.sql',
  'catalog/schema_runners.sql', 'catalog/schema_grants.sql', 'catalog/schema_health.sql',
  'catalog/schema_history.sql', 'catalog/schema_owner_schemas.sql', 'catalog/schema_immediate.sql',
  'catalog/schema_keys.sql', 'catalog/schema_logs.sql', 'catalog/schema_pipelines.sql',
  'catalog/schema_reads.sql', 'catalog/schema_refresh.sql', 'catalog/schema_tables.sql',
  'catalog/schema_verify.sql', 'catalog/schema_views.sql', 'catalog/schema_strategies.sql',
  'catalog/schema_inputs.sql', 'catalog/schema_programs.sql', 'catalog/schema_programs_grants.sql',
  'catalog/schema_clock_text.sql', 'catalog/schema_session.sql', 'catalog/schema_table_code.sql',
  'catalog/schema_overloads.sql', 'catalog/schema_hierarchies.sql', 'catalog/schema_inspections.sql',
  'catalog/schema_storage.sql', 'catalog/schema_generations.sql', 'catalog/schema_leftovers.sql',
  'catalog/schema_locks.sql',
  'catalog/schema_private_settings.sql', 'catalog/schema_settings.sql', 'catalog/schema_verifier.sql',
  'catalog/schema_copies.sql', 'catalog/schema_guard.sql', 'catalog/schema_queues.sql',
  'catalog/schema_owners.sql', 'catalog/schema_publications.sql', 'catalog/schema_pairing.sql', 'catalog/schema_rows.sql',
  'catalog/schema_delays.sql', 'catalog/schema_status.sql',
  'commands/compile_start.sql', 'commands/compile_store.sql',
  'commands/explain_advice.sql', 'commands/explain_source.sql',
  'commands/explain_stages.sql',
  'query/inventory_facts.sql', 'query/inventory_reach.sql', 'query/inventory_relations.sql',
)

dvm_sources = files(
  'capture/capture.c', 'capture/chunks.c', 'capture/keys.c', 'capture/log.c', 'capture/immediate.c',
  'catalog/catalog.c', 'catalog/upgrade.c',
  'commands/alter.c', 'commands/build.c', 'commands/command.c', 'commands/compile.c',
  'commands/create.c', 'commands/definition.c', 'commands/drop.c', 'commands/explain.c',
  'commands/definition_cache.c', 'commands/owner_schema.c',
  'commands/options.c', 'commands/parameters.c', 'commands/refresh.c',
  'commands/refresh_statement.c', 'commands/replace.c', 'commands/roles.c', 'commands/schedule.c',
  'commands/statement.c', 'commands/subscribe.c', 'commands/verify.c',
  'commands/digest.c',
  'db/db.c', 'db/libpq.c', 'db/owner.c', 'db/pooler.c',
  'plan/aggregate.c', 'plan/block.c', 'plan/correlation.c', 'plan/finish.c', 'plan/fragment.c',
  'plan/from.c', 'plan/grouping.c', 'plan/key.c', 'plan/lookup.c', 'plan/memo.c', 'plan/order.c',
  'plan/plan.c', 'plan/range.c', 'plan/ranking.c', 'plan/reach.c', 'plan/recursion.c',
  'plan/render.c', 'plan/select.c', 'plan/setop.c', 'plan/stage.c', 'plan/subquery.c',
  'plan/dates.c', 'plan/value.c',
  'query/nondeterminism.c', 'query/ties.c', 'query/expression.c', 'query/from.c', 'query/inventory.c',
  'query/query.c', 'query/reader.c', 'query/sets.c', 'query/tree.c', 'query/unfold.c',
  'rules/band.c', 'rules/by_key.c', 'rules/delta.c', 'rules/fixpoint.c', 'rules/functions.c',
  'rules/join.c', 'rules/linear.c', 'rules/measures.c', 'rules/program.c', 'rules/reserve.c',
  'rules/running.c', 'rules/selection.c', 'rules/source_copy.c', 'rules/source.c', 'rules/state.c',
  'rules/partitions.c', 'rules/store.c', 'rules/terms.c',
)

subdir('freshness')
subdir('refresh')

embedded = custom_target('embedded',
  input: dvm_sql,
  output: ['embedded.c', 'embedded.h'],
  command: [find_program('python3'), files('embed.py'), '@OUTPUT@', '@INPUT@'])

dvm_needs = [base, libpq, libevent, threads, cc.find_library('m')]
dvm = declare_dependency(
  dependencies: dvm_needs,
  link_with: static_library('dvm', dvm_sources, embedded, dependencies: dvm_needs))
