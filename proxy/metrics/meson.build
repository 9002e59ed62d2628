metrics_dependencies = dependency('libmicrohttpd', version: '>= 0.9.71')
metrics_sources = [
  files('cache.c', 'exposition.c', 'metrics.c', 'samples.c'),
  custom_target('metrics_sql',
    input: files('samples.sql'),
    output: ['embedded.c', 'embedded.h'],
    command: [python, files('../../dvm/embed.py'), '@OUTPUT@', '@INPUT@']),
]
