"""Fixtures for the tests of the proxy itself."""

import shutil

import pytest

from harness import Postgres, wait_until
from harness.certificates import Authority
from harness.mock import MockServer
from harness.support import server_directory

# Each of these roles is let in by the method that it is named after.
SECURE_HBA = """
local     all trust     trust
local     all peer      peer map=anyone
local     all all       scram-sha-256
host      all trust     127.0.0.1/32 trust
host      all md5       127.0.0.1/32 md5
host      all password  127.0.0.1/32 password
hostssl   all cert      127.0.0.1/32 cert
hostnossl all hostssl   127.0.0.1/32 reject
hostssl   all hostnossl 127.0.0.1/32 reject
host      all all       127.0.0.1/32 scram-sha-256
host      all all       ::1/128      scram-sha-256
"""


@pytest.fixture
def proxy(start_proxy):
    """Its stream tables change only on request, so that the scheduler races with no test."""
    return start_proxy("--schedule", "manual")


@pytest.fixture
def wire(proxy, open_wire):
    """A raw connection through the proxy."""
    return open_wire(proxy.port)


@pytest.fixture
def source(direct):
    """A table `source` of the numbers 1 to 3, in column `n`."""
    direct.execute("CREATE TABLE source AS SELECT generate_series(1, 3) AS n")


@pytest.fixture
def await_sleeper(admin):
    """await_sleeper(): returns once some session of the test's database is in pg_sleep."""
    asleep = "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = %s"
    return lambda: wait_until(lambda: admin.execute(asleep, [admin.info.dbname]).rowcount)


@pytest.fixture
def mock(start_proxy):
    """A server whose part the test plays."""
    with MockServer() as server:
        yield server


@pytest.fixture
def mocked(mock, start_proxy):
    """A proxy in front of `mock`."""
    return start_proxy(*mock.flags())


@pytest.fixture(scope="session")
def authority():
    directory = server_directory()
    yield Authority(directory)
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def server_identity(authority):
    return authority.issue("server")


@pytest.fixture(scope="session")
def proxy_identity(authority):
    return authority.issue("proxy")


@pytest.fixture(scope="session")
def secure(authority, server_identity):
    """A database on a server that has TLS, IPv6 and SECURE_HBA."""
    server = Postgres({**server_identity.server_settings(), "ssl_ca_file": str(authority.root),
                       "listen_addresses": "127.0.0.1,::1"}, SECURE_HBA)
    for role in ("trust", "peer", "password", "cert", "hostssl", "hostnossl"):
        server.create_role(role)
    (server.data / "pg_ident.conf").write_text("anyone /.* peer\n")
    with server.connect() as admin:
        admin.execute("SET password_encryption = md5; CREATE ROLE md5 LOGIN PASSWORD 'md5-secret';"
                      "SELECT pg_reload_conf()")
    yield server.create_database()
    server.destroy()


@pytest.fixture
def start_secure(start_proxy, secure, proxy_identity):
    """start_secure(*flags, **upstream options): a proxy with a certificate, before `secure`."""
    def start(*flags, identity=proxy_identity, **upstream):
        dsn = secure.dsn("service", **{"sslmode": "require", **upstream})
        return start_proxy("--upstream", dsn, *identity.proxy_flags(), *flags, database=secure)
    return start
