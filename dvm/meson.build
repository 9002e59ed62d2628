dvm = declare_dependency(
  dependencies: [base, libpq],
  link_with: static_library('dvm',
    files('db/db.c', 'db/libpq.c', 'commands/options.c', 'commands/statement.c'),
    dependencies: [base, libpq]))
