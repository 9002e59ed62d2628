dvm_sql += files(
  'compile_start.sql', 'record_program.sql',
)
dvm_sources += files(
  'build.c', 'compile.c', 'digest.c', 'mode.c', 'owner_schema.c', 'record.c', 'row_key.c',
  'sources.c',
)
