protocol_dependencies = [
  base, dependency('libcrypto', version: '>= 3.0'), dependency('libidn', version: '>= 1.33'),
]

protocol = declare_dependency(
  dependencies: protocol_dependencies,
  link_with: static_library('protocol',
    files('buffer.c', 'intercepted.c', 'message.c', 'scram.c', 'startup.c', 'tracker.c',
      'wire.c'),
    dependencies: protocol_dependencies))
