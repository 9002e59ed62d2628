dvm_sql += files(
  'compile_start.sql', 'compile_store.sql',
)
dvm_sources += files(
  'build.c', 'compile.c', 'digest.c', 'owner_schema.c',
)
