base = declare_dependency(
  include_directories: root,
  dependencies: threads,
  link_with: static_library('base',
    files('arena.c', 'clock.c', 'error.c', 'lexer.c', 'list.c', 'log.c', 'pool.c', 'sql.c', 'text.c'),
    include_directories: root))
