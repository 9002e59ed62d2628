dvm_sources += files(
  'aggregation.c', 'apply.c', 'bind.c', 'block.c', 'correlation.c', 'dates.c', 'dependencies.c',
  'fallbacks.c', 'from.c', 'grouping.c', 'order.c', 'range.c', 'ranking.c', 'recursion.c',
  'regular.c', 'scope.c', 'select.c', 'setop.c', 'subquery.c', 'text.c', 'value.c',
)
