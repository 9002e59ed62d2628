dvm_sources += files(
  'checker.c', 'estimates.c', 'expr.c', 'expr_parser.c', 'facts.c', 'join_graph.c', 'keys.c',
  'node.c', 'predicate.c', 'printer.c', 'reader.c', 'reading.c', 'rel.c', 'traversal.c', 'type.c',
)
