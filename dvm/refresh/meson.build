dvm_sql += files(
  'agenda_homes.sql', 'agenda_progress.sql', 'agenda_tables.sql', 'catalog_stamp.sql', 'leftovers.sql',
  'unprepared.sql', 'yield.sql',
)
dvm_sources += files(
  'agenda.c', 'comparison.c', 'job.c', 'pacing.c', 'probe.c', 'scheduler.c', 'task.c', 'upkeep.c', 'verifier.c',
  'watcher.c',
)
