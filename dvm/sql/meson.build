dvm_sql += files(
  'inventory_relations.sql',
)
dvm_sources += files(
  'expression.c', 'from.c', 'glossary.c', 'glossary_loading.c', 'inventory.c', 'nondeterminism.c',
  'query.c', 'reader.c', 'sets.c', 'ties.c', 'tree.c', 'unfold.c',
)
