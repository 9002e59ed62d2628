dvm_sources += files(
  'by_key.c', 'concatenations.c', 'delta.c', 'description.c', 'dynamic_filter.c', 'exact_sums.c',
  'extremes.c', 'fixpoint.c', 'float_sums.c', 'functions.c', 'inner_join.c', 'join.c', 'linear.c',
  'measure.c', 'measures.c', 'names.c', 'numbering.c', 'partitions.c', 'percentiles.c', 'probe.c',
  'program.c', 'pruning.c', 'rows_ahead.c', 'running.c', 'selection.c', 'source.c', 'source_copy.c',
  'source_reading.c', 'state.c', 'steps.c', 'store.c', 'table.c', 'terms.c', 'top_k_buffer.c',
  'window.c',
)
