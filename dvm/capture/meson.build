dvm_sql += files(
  'capture_find.sql', 'capture_triggers.sql', 'capture_unread.sql', 'chunks_packing.sql',
  'chunks_reading.sql', 'chunks_table.sql', 'immediate_triggers.sql', 'keys_find.sql',
  'keys_log.sql', 'log_functions.sql', 'log_reading.sql', 'log_stored.sql', 'log_table.sql',
  'log_trigger.sql',
)
dvm_sources += files(
  'capture.c', 'chunks.c', 'immediate.c', 'keys.c', 'log.c',
)
