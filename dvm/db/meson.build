dvm_sources += files(
  'db.c', 'libpq.c', 'owner.c', 'pooler.c',
)
