project('freshet', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: ['c_std=c11', 'warning_level=3', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DFRESHET_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2', '-Wvla', '-Wundef',
  '-Wwrite-strings', '-Wpointer-arith',
  language: 'c')
if get_option('fuzzers')
  add_project_arguments('-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all', language: 'c')
endif

root = include_directories('.')
threads = dependency('threads')
libpq = dependency('libpq')

subdir('base')
subdir('conf')
subdir('protocol')
subdir('dvm')
subdir('proxy')
subdir('cli')

executable('freshet', cli_sources, dependencies: proxy)

subdir('tests/unit')
subdir('tests/fuzz')
