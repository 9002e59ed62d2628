described = {
  'freshet.1': get_option('mandir') / 'man1',
  'freshet.bash': get_option('datadir') / 'bash-completion' / 'completions',
  '_freshet': get_option('datadir') / 'zsh' / 'site-functions',
}

foreach name, directory : described
  custom_target(name,
    input: name + '.in',
    output: name,
    command: [python, files('describe.py'), freshet, '@INPUT@', '@OUTPUT@'],
    install: true, install_dir: directory)
endforeach

install_data('../conf/freshet.ini', install_dir: get_option('datadir') / 'freshet')

# The pages link to each other by these relative paths.
documents = get_option('datadir') / 'doc' / 'freshet'
install_data('../README.md', '../CHANGELOG.md', install_dir: documents)
install_subdir('../docs', install_dir: documents)

# systemd looks in lib whatever the system's libdir is.
if host_machine.system() == 'linux'
  configure_file(input: 'freshet.service.in', output: 'freshet.service',
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: 'lib/systemd/system')
  install_data('freshet.sysusers', rename: 'freshet.conf', install_dir: 'lib/sysusers.d')
  install_data('freshet.tmpfiles', rename: 'freshet.conf', install_dir: 'lib/tmpfiles.d')
endif
