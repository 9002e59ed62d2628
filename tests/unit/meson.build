cmocka = dependency('cmocka', required: false)

unit_tests = {
  'base': base,
  'mentions': dvm,
  'messages': protocol,
  'parser': proxy,
  'policy': dvm,
  'rewrite': proxy,
  'schedule': dvm,
  'scram': protocol,
  'settings': conf,
  'statement': dvm,
  'tracker': protocol,
}

if cmocka.found()
  foreach name, library : unit_tests
    test(name, executable('test_' + name, 'test_' + name + '.c',
      dependencies: [cmocka, library]))
  endforeach
endif
