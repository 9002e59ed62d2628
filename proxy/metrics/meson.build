metrics_dependencies = dependency('libevent_extra', version: '>= 2.1')
metrics_sources = [
  files('cache.c', 'exposition.c', 'http.c', 'metrics.c', 'samples.c'),
  custom_target('metrics_sql',
    input: files('samples.sql'),
    output: ['embedded.c', 'embedded.h'],
    command: [python, files('../../dvm/embed.py'), '@OUTPUT@', '@INPUT@']),
]
