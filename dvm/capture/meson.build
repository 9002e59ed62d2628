dvm_sql += files(
  'capture_unread.sql', 'chunks_packing.sql', 'chunks_reading.sql', 'chunks_table.sql',
  'immediate_triggers.sql', 'log_functions.sql', 'log_reading.sql', 'log_stored.sql',
  'log_table.sql', 'log_trigger.sql', 'proxy_find.sql', 'proxy_log.sql', 'triggers_find.sql',
  'triggers_wanted.sql', 'updates_skipping.sql',
)
dvm_sources += files(
  'capture.c', 'chunks.c', 'comparison.c', 'immediate.c', 'log.c', 'proxy.c', 'triggers.c',
  'updates.c',
)
