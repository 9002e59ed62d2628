dvm_sources += files(
  'building.c', 'indexes.c', 'joins.c', 'keyed.c', 'lower.c', 'stage.c', 'storage.c',
)
