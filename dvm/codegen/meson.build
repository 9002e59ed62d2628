dvm_sources += files(
  'by_key.c', 'delta.c', 'description.c', 'dynamic_filter.c', 'fixpoint.c', 'functions.c',
  'inner_join.c', 'join.c', 'linear.c', 'measures.c', 'names.c', 'partitions.c', 'program.c',
  'running.c', 'selection.c', 'source.c', 'source_copy.c', 'source_reading.c', 'state.c', 'steps.c',
  'store.c', 'terms.c', 'top_k_buffer.c',
)
