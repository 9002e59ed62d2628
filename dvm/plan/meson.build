dvm_sources += files(
  'aggregate.c', 'block.c', 'correlation.c', 'dates.c', 'finish.c', 'fragment.c', 'from.c',
  'grouping.c', 'key.c', 'lookup.c', 'memo.c', 'order.c', 'plan.c', 'range.c', 'ranking.c',
  'reach.c', 'recursion.c', 'render.c', 'select.c', 'setop.c', 'stage.c', 'subquery.c', 'value.c',
)
