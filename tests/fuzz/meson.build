fuzzed = {
  'plan': shop,
  'reader': dvm,
  'rewrite': proxy,
  'schedule': dvm,
  'scram': protocol,
  'settings': conf,
  'statement': proxy,
  'wire': proxy,
}

foreach name, library : fuzzed
  executable('fuzz_' + name, 'fuzz_' + name + '.c',
    dependencies: library, link_args: '-fsanitize=fuzzer', build_by_default: get_option('fuzzers'))
endforeach
