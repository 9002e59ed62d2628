subdir('metrics')

# libpg_query has no pkg-config file.
pg_query = cc.find_library('pg_query', has_headers: ['pg_query.h'])
assert(cc.compute_int('PG_VERSION_NUM', prefix: '#include <pg_query.h>') >= 140000,
  'libpg_query 14 or later is needed')

proxy_dependencies = [
  base, conf, protocol, dvm, libpq, libevent,
  metrics_dependencies,
  dependency('openssl', version: '>= 3.0'),
  dependency('jansson', version: '>= 2.13'),
  pg_query,
]

proxy = declare_dependency(
  dependencies: proxy_dependencies,
  link_with: static_library('proxy', metrics_sources,
    files(
      'dml/access_set.c', 'dml/classifier.c', 'dml/parser.c', 'dml/prepared.c',
      'dml/reply_filter.c', 'dml/rewrite.c', 'dml/scan_cache.c', 'dml/session_writes.c',
      'dml/splitter.c',
      'net/acceptor.c', 'net/address.c', 'net/conninfo.c', 'net/coroutine.c', 'net/dial.c',
      'net/listener.c', 'net/loop.c', 'net/platform.c', 'net/route.c',
      'net/stream.c', 'net/stream_wait.c', 'net/takeover.c', 'net/task.c', 'net/tls.c',
      'session/intercept.c', 'session/keys.c', 'session/notifications.c', 'session/placeholder.c',
      'session/relay.c', 'session/requests.c', 'session/rewritten.c', 'session/session.c',
      'login/attempt.c', 'login/auth.c', 'login/bridge.c', 'login/login.c', 'login/negotiation.c',
      'statements/answer.c', 'statements/await.c', 'statements/await_state.c', 'statements/broken.c',
      'statements/deferred.c', 'statements/encoding_escape.c', 'statements/exchange.c',
      'statements/extended.c', 'statements/own_refresh.c', 'statements/policy.c',
      'statements/read_wait.c', 'statements/script.c', 'statements/session_db.c',
      'statements/steps.c', 'statements/subscriber.c', 'statements/syntax.c',
      'connections.c', 'serve.c'),
    dependencies: proxy_dependencies))
