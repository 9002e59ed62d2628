cli_sql = custom_target('cli_sql',
  input: files(
    'advise_check.sql', 'advise_digest.sql',
  'advise_drop.sql', 'advise_lock.sql', 'advise_obstacles.sql', 'advise_pending.sql',
    'advise_script.sql', 'advise_step.sql', 'advise_step_facts.sql',
    'advise_views.sql', 'install_grants.sql', 'status_problems.sql', 'status_tables.sql',
    'uninstall_obstacles.sql', 'uninstall_schemas.sql', 'uninstall_steps.sql'),
  output: ['embedded.c', 'embedded.h'],
  command: [python, files('../dvm/embed.py'), '@OUTPUT@', '@INPUT@'])

cli_sources = [cli_sql, files(
  'advise.c', 'conversion.c', 'install.c', 'main.c', 'print.c', 'run_proxy.c', 'sql.c', 'status.c',
  'subcommands.c', 'uninstall.c')]
