dvm_sources += files(
  'aggregation.c', 'apply.c', 'bind.c', 'block.c', 'calls.c', 'correlation.c', 'dates.c',
  'dependencies.c', 'fallbacks.c', 'frames.c', 'from.c', 'grouping.c', 'order.c', 'range.c',
  'ranking.c', 'recursion.c', 'regular.c', 'scope.c', 'select.c', 'setop.c', 'subquery.c', 'text.c',
  'value.c',
)
