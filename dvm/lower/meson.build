dvm_sources += files(
  'building.c', 'indexes.c', 'joins.c', 'keyed.c', 'lower.c', 'scales.c', 'stage.c', 'storage.c',
  'upserts.c', 'windows.c',
)
