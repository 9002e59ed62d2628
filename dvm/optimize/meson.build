dvm_sources += files(
  'aggregate_early.c', 'chain_rollups.c', 'decomposition.c', 'derive_equalities.c',
  'estimate_filters.c', 'filter_shared.c', 'fold_null_tests.c', 'inline_aliases.c', 'limit_ranks.c',
  'log_expressions.c', 'merge_joins.c', 'merge_windows.c', 'normalize_predicates.c', 'optimize.c',
  'order_joins.c', 'postpone_outer_joins.c', 'prune_columns.c', 'push_filters.c',
  'reduce_outer_joins.c', 'reduce_semi_joins.c', 'references.c', 'remove_distinct.c',
  'remove_joins.c', 'restrict_state.c', 'share_subtrees.c', 'skip_new_references.c', 'walk.c',
)
