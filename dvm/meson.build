dvm = declare_dependency(
  dependencies: [base, libpq],
  link_with: static_library('dvm',
    files('db/db.c'),
    dependencies: [base, libpq]))
