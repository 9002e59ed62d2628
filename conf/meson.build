conf_dependencies = [base, dependency('inih')]

conf = declare_dependency(
  dependencies: conf_dependencies,
  link_with: static_library('conf',
    files('definitions.c', 'file.c', 'settings.c'),
    dependencies: conf_dependencies))
