dvm_sql = []
dvm_sources = []
subdir('bind')
subdir('capture')
subdir('catalog')
subdir('codegen')
subdir('commands')
subdir('compile')
subdir('db')
subdir('freshness')
subdir('ir')
subdir('lower')
subdir('optimize')
subdir('refresh')
subdir('sql')

embedded = custom_target('embedded',
  input: dvm_sql,
  output: ['embedded.c', 'embedded.h'],
  command: [find_program('python3'), files('embed.py'), '@OUTPUT@', '@INPUT@'])

dvm_needs = [base, libpq, libevent, threads, cc.find_library('m')]
dvm = declare_dependency(
  dependencies: dvm_needs,
  link_with: static_library('dvm', dvm_sources, embedded, dependencies: dvm_needs))
