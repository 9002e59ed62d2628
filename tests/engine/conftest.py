import pytest

from engine.streams import Streams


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
