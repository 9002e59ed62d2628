cmocka = dependency('cmocka', required: false)

unit_tests = {}

if cmocka.found()
  foreach name, dependencies : unit_tests
    test(name, executable('test_' + name, 'test_' + name + '.c',
      dependencies: [cmocka] + dependencies))
  endforeach
endif
