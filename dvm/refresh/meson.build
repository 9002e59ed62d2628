dvm_sql += files(
  'catalog_stamp.sql', 'heartbeat.sql', 'leftovers.sql', 'progress.sql', 'table_list.sql',
  'table_list_schemas.sql', 'unprepared.sql', 'watchdog.sql',
)
dvm_sources += files(
  'catalog_chore.c', 'comparison.c', 'connections.c', 'database.c', 'delays_chore.c',
  'housekeeping.c', 'lanes.c', 'pipeline.c', 'policy.c', 'policy_companions.c', 'policy_rounds.c',
  'policy_waits.c', 'poll_chore.c', 'probe_chore.c', 'probing.c', 'progress.c', 'requests.c',
  'round.c', 'round_refresh.c', 'scheduler.c', 'survey.c', 'table_list.c', 'upkeep.c', 'verifier.c',
  'watchdog.c', 'workers.c',
)
