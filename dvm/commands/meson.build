dvm_sql += files(
  'explain_advice.sql', 'explain_source.sql', 'explain_stages.sql',
)
dvm_sources += files(
  'alter.c', 'command.c', 'create.c', 'definition.c', 'definition_cache.c', 'drop.c', 'explain.c',
  'options.c', 'parameters.c', 'refresh.c', 'refresh_statement.c', 'replace.c', 'roles.c',
  'schedule.c', 'statement.c', 'subscribe.c', 'verify.c',
)
