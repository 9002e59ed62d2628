"""Fixtures shared by every test. Each test process has one server, and each test one database.

FRESHET_TEST_PG_BIN names the server's bin directory, and FRESHET_TEST_PROGRAM the program.
"""

import contextlib
import os

import pytest
from psycopg import sql

from engine.streams import Streams
from harness import Postgres, Proxy
from harness.postgres import SUPERUSER
from harness.wire import Wire

for variable in [name for name in os.environ if name.startswith("PG")]:
    del os.environ[variable]


@pytest.fixture(scope="session")
def postgres():
    """The shared server. A test may stop, kill and start it."""
    server = Postgres()
    yield server
    server.destroy()


@pytest.fixture
def start_postgres():
    """start_postgres(settings, hba): a further server, for this test alone."""
    with contextlib.ExitStack() as stack:
        def start(*arguments, **options):
            server = Postgres(*arguments, **options)
            stack.callback(server.destroy)
            return server
        yield start


@pytest.fixture
def make_role(postgres):
    """make_role(name, attributes): an ordinary role, to pass to any dsn() or connect()."""
    names = []

    def make(name, attributes=""):
        postgres.create_role(name, attributes)
        names.append(name)
        return name

    yield make
    for name in reversed(names):
        with postgres.connect() as admin:
            admin.execute(sql.SQL("DROP ROLE IF EXISTS {}").format(sql.Identifier(name)))


@pytest.fixture
def make_database(postgres, make_role):
    """make_database(options): a further database. Databases are dropped before their roles."""
    with contextlib.ExitStack() as stack:
        def make(options=""):
            made = postgres.create_database(options)
            stack.callback(made.drop)
            return made
        yield make


@pytest.fixture
def database(make_database):
    """A fresh database: database.dsn(role) and database.connect(role) bypass the proxy."""
    return make_database()


@pytest.fixture
def start_proxy(database, start_postgres):
    """start_proxy(*flags, env=..., database=...): a proxy that must exit cleanly after the test."""
    with contextlib.ExitStack() as stack:
        def start(*flags, database=database, **options):
            started = Proxy(database, *flags, **options)
            stack.callback(lambda: print(started.log()))  # shown if the test fails
            stack.callback(started.stop)
            return started
        yield start


@pytest.fixture
def proxy(start_proxy):
    """A proxy with default settings: proxy.dsn(role) and proxy.connect(role) go through it."""
    return start_proxy()


@pytest.fixture
def conn(proxy):
    """An autocommit connection as `app`, through the proxy."""
    return proxy.connect()


@pytest.fixture
def direct(database):
    """An autocommit connection as `app`, straight to the server."""
    return database.connect()


@pytest.fixture
def admin(database):
    """An autocommit superuser connection, for set-up only."""
    return database.connect(SUPERUSER)


@pytest.fixture
def open_wire(database, start_proxy):
    """open_wire(port, **startup parameters): a raw connection that has logged in as `app`."""
    with contextlib.ExitStack() as stack:
        def log_in(port, database=database, **parameters):
            opened = stack.enter_context(Wire.open(port))
            replies = opened.log_in(database.name, **parameters)
            assert replies[-1].kind == "Z", replies
            return opened
        yield log_in


@pytest.fixture
def streams(conn):
    return Streams(conn)


@pytest.fixture
def shop(streams):
    """Two small tables, on the connection of `streams`."""
    streams.run("""
        CREATE TABLE customers (id int PRIMARY KEY, region text, note text);
        CREATE TABLE orders (id int PRIMARY KEY, customer int, amount numeric, note text);
        CREATE INDEX ON orders (customer);
        INSERT INTO customers VALUES (1, 'north'), (2, 'south');
        INSERT INTO orders VALUES (1, 1, 10), (2, 1, 2.5), (3, 2, 7)""")
    return streams
