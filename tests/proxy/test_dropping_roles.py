"""DROP OWNED and DROP ROLE, for which Freshet first lets go of the role."""

import pytest

from harness.wire import SYNC, query, run


@pytest.fixture
def analyst(shop, proxy, admin, make_role):
    """A role with a stream table on another role's source."""
    admin.execute(f"GRANT {make_role('analyst')} TO service;"
                  " GRANT CREATE ON SCHEMA public TO analyst")
    shop.run("GRANT SELECT, TRIGGER ON orders TO analyst")
    connection = proxy.connect("analyst")
    connection.execute("CREATE STREAM TABLE tally AS SELECT count(*) FROM orders")
    return connection


def test_drop_owned_takes_the_stream_tables(shop, analyst, proxy):
    admin = proxy.connect("postgres")
    with admin.transaction(force_rollback=True):
        admin.execute("DROP OWNED BY analyst")
    shop.run("DELETE FROM orders WHERE id = 1")
    analyst.execute("REFRESH STREAM TABLE tally")
    assert analyst.execute("TABLE tally").fetchone() == (2,)
    assert admin.execute("DROP OWNED BY analyst; DROP ROLE analyst").statusmessage == "DROP OWNED"
    shop.run("DELETE FROM orders")
    assert shop.leftovers() == []


def test_drop_role_after_its_last_table(shop, analyst, proxy):
    analyst.execute("DROP STREAM TABLE tally")
    admin = proxy.connect("postgres")
    admin.execute("REVOKE ALL ON orders FROM analyst; REVOKE ALL ON SCHEMA public FROM analyst")
    assert admin.execute("DROP USER analyst", prepare=True).statusmessage == "DROP ROLE"


@pytest.mark.parametrize("has_catalog", [False, True])
def test_the_replies_are_the_servers_own(shop, postgres, proxy, open_wire, has_catalog):
    if has_catalog:
        shop.create()
    wires = [open_wire(port) for port in (postgres.port, proxy.port)]
    wires += [open_wire(port, user="postgres") for port in (postgres.port, proxy.port)]
    for sql in ('DROP ROLE IF EXISTS nobody, "No one"', "DROP ROLE nobody", "DROP OWNED BY nobody",
                "DROP USER current_user", "DROP OWNED BY postgres CASCADE"):
        for request in (query(sql), run(sql) + SYNC, query(f"SELECT 1; {sql}; SELECT 2")):
            replies = [wire.ask(request) for wire in wires]
            assert replies[0] == replies[1] and replies[2] == replies[3], request
