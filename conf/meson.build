# Keys may be indented, so no value has several lines. inih's inline comments know nothing of quotes.
# A line may fill the largest file. Only Debian's inih takes such options at run time, as file.c gives
# them. Elsewhere, as on macOS, Meson fetches inih and builds it with them.
line_bytes = 2 * 1024 * 1024
inih = dependency('inih', version: '>= 53', required: false, allow_fallback: false)
if inih.found() and cc.has_header_symbol('ini.h', 'ini_max_line', dependencies: inih)
  inih = declare_dependency(dependencies: inih,
    compile_args: '-DINIH_LINE_BYTES=@0@'.format(line_bytes))
else
  inih = subproject('inih', default_options: [
    'multi-line_entries=false', 'inline_comments=false', 'stop_on_first_error=true', 'use_heap=true',
    'initial_malloc_size=@0@'.format(line_bytes), 'max_line_length=@0@'.format(line_bytes),
    'distro_install=false', 'default_library=static', 'with_INIReader=false', 'tests=false',
  ]).get_variable('inih_dep')
endif

conf_dependencies = [base, inih, dependency('iconv')]

conf = declare_dependency(
  dependencies: conf_dependencies,
  link_with: static_library('conf',
    files('arguments.c', 'definitions.c', 'file.c', 'help.c', 'settings.c'),
    dependencies: conf_dependencies))
