project('freshet', 'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: ['c_std=c11', 'warning_level=3', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DFRESHET_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2', '-Wvla', '-Wundef',
  '-Wwrite-strings', '-Wpointer-arith', '-fvisibility=hidden',
  language: 'c')
if get_option('fuzzers')
  add_project_arguments('-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all', language: 'c')
endif

root = include_directories('.')
threads = dependency('threads')
python = find_program('python3', version: '>= 3.9')
libpq = dependency('libpq', version: '>= 14')
libevent = [dependency('libevent_core', version: '>= 2.1'), dependency('libevent_pthreads')]

subdir('base')
subdir('conf')
subdir('protocol')
subdir('dvm')
subdir('proxy')
subdir('cli')

freshet = executable('freshet', cli_sources, dependencies: proxy, install: true)

subdir('packaging')
subdir('tests/unit')
subdir('tests/plans')
subdir('tests/fuzz')
