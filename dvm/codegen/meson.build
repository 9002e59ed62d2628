dvm_sources += files(
  'band.c', 'by_key.c', 'delta.c', 'fixpoint.c', 'functions.c', 'join.c', 'linear.c', 'measures.c',
  'partitions.c', 'program.c', 'reserve.c', 'running.c', 'selection.c', 'source.c', 'source_copy.c',
  'state.c', 'store.c', 'terms.c',
)
