inih = dependency('inih', version: '>= 53')
# Only Debian's inih takes its options at run time.
cc.has_header_symbol('ini.h', 'ini_max_line', dependencies: inih, required: true)

conf_dependencies = [base, inih]

conf = declare_dependency(
  dependencies: conf_dependencies,
  link_with: static_library('conf',
    files('definitions.c', 'file.c', 'help.c', 'settings.c'),
    dependencies: conf_dependencies))
