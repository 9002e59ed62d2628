subdir('metrics')

# libpg_query has no pkg-config file.
pg_query = cc.find_library('pg_query', has_headers: ['pg_query.h'])
assert(cc.compute_int('PG_VERSION_NUM', prefix: '#include <pg_query.h>') >= 140000,
  'libpg_query 14 or later is needed')

proxy_dependencies = [
  base, conf, protocol, dvm, libpq,
  metrics_dependencies,
  dependency('openssl', version: '>= 3.0'),
  dependency('jansson', version: '>= 2.13'),
  pg_query,
]

proxy = declare_dependency(
  dependencies: proxy_dependencies,
  link_with: static_library('proxy', metrics_sources,
    files(
      'dml/amend.c', 'dml/footprint.c', 'dml/ledger.c', 'dml/parser.c', 'dml/prepared.c',
      'dml/rewrite.c', 'dml/splitter.c',
      'net/address.c', 'net/conninfo.c', 'net/dial.c', 'net/listener.c',
      'net/route.c', 'net/stream.c', 'net/takeover.c', 'net/tls.c', 'net/wait.c',
      'session/intercept.c', 'session/keys.c', 'session/placeholder.c', 'session/relay.c',
      'session/requests.c', 'session/session.c', 'session/twin.c',
      'login/attempt.c', 'login/auth.c', 'login/bridge.c', 'login/greeting.c', 'login/login.c',
      'statements/answer.c', 'statements/control.c', 'statements/disguise.c',
      'statements/extended.c', 'statements/held.c', 'statements/lent_db.c', 'statements/loan.c',
      'statements/await.c', 'statements/broken.c', 'statements/policy.c', 'statements/script.c',
      'statements/steps.c', 'statements/syntax.c',
      'loop.c', 'pool.c', 'serve.c'),
    dependencies: proxy_dependencies))
