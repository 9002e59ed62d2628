"""No DDL that goes through the proxy makes a rewritten write fail."""

import concurrent.futures
import threading

import pytest

from engine.streams import Streams
from harness import wait_until

INSERT = "INSERT INTO orders SELECT nextval('ids'), 1, 1"
CHANGES = [
    ("ALTER SCHEMA freshet RENAME TO moved", "ALTER SCHEMA moved RENAME TO freshet"),
    ("REVOKE EXECUTE ON FUNCTION freshet.touch FROM PUBLIC",
     "GRANT EXECUTE ON FUNCTION freshet.touch TO PUBLIC"),
    ("ALTER FUNCTION freshet.touch RENAME TO moved",
     "ALTER FUNCTION freshet.moved RENAME TO touch"),
    ("REVOKE USAGE ON SCHEMA freshet FROM PUBLIC", "GRANT USAGE ON SCHEMA freshet TO PUBLIC"),
    ('ALTER SCHEMA "freshet_app#mail" RENAME TO moved',
     'ALTER SCHEMA moved RENAME TO "freshet_app#mail"'),
    ("ALTER SCHEMA freshet_app RENAME TO moved", "ALTER SCHEMA moved RENAME TO freshet_app"),
    ("ALTER TABLE orders RENAME id TO moved", "ALTER TABLE orders RENAME moved TO id"),
    ("ALTER TABLE orders DROP CONSTRAINT orders_pkey", "ALTER TABLE orders ADD PRIMARY KEY (id)"),
    ("REVOKE SELECT ON orders FROM clerk", "GRANT SELECT ON orders TO clerk"),
    ("CALL secure()", "ALTER TABLE orders DISABLE ROW LEVEL SECURITY"),
    ("DO 'BEGIN CREATE RULE mute AS ON INSERT TO orders DO INSTEAD NOTHING; END'",
     "DROP RULE mute ON orders"),
]


def is_rewritten(writer):
    return "freshet.touch" in writer.value(f"{INSERT} RETURNING current_query()")


def test_writers_outlast_each_change(shop, proxy, make_role):
    make_role("clerk")
    shop.run("""CREATE SEQUENCE ids START 10; GRANT USAGE ON ids TO clerk;
                GRANT SELECT, INSERT ON orders TO clerk;
                CREATE POLICY adds ON orders FOR INSERT WITH CHECK (true);
                CREATE PROCEDURE secure() LANGUAGE plpgsql
                    AS 'BEGIN ALTER TABLE orders ENABLE ROW LEVEL SECURITY; END'""")
    shop.create(options="capture = proxy")
    admin = proxy.connect("postgres")
    witness = Streams(proxy.connect("clerk"))
    done = threading.Event()

    def write(prepare):
        writer = proxy.connect("clerk")
        while not done.wait(0.001):
            writer.execute(INSERT, prepare=prepare)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, prepare) for prepare in (False, True)]
        try:
            for change, undo in CHANGES:
                wait_until(lambda: is_rewritten(witness), what=f"rewriting before {change}")
                admin.execute(change)
                for _ in range(20):
                    witness.run(INSERT)
                admin.execute(undo)
        finally:
            done.set()
        for writer in writers:
            writer.result()
    shop.catches_up()


@pytest.mark.parametrize("change", ["REVOKE readers FROM clerk", "ALTER ROLE clerk NOSUPERUSER"])
def test_a_role_may_lose_rights_in_another_database(shop, proxy, make_role, change):
    make_role("clerk")
    shop.run(f"""CREATE SEQUENCE ids START 10; GRANT USAGE ON ids TO PUBLIC;
                 GRANT SELECT ON orders TO {make_role("readers")};
                 GRANT INSERT ON orders TO clerk""")
    admin = proxy.connect("postgres", dbname="postgres")
    admin.execute("GRANT readers TO clerk" if "REVOKE" in change else "ALTER ROLE clerk SUPERUSER")
    shop.create(options="capture = proxy")
    clerk = Streams(proxy.connect("clerk"))
    assert is_rewritten(clerk)
    admin.execute(change)
    for _ in range(50):
        clerk.run(INSERT)


def test_ddl_waits_for_a_rewritten_write_that_is_on_its_way(shop, proxy, direct):
    shop.create(options="capture = proxy")
    admin = proxy.connect("postgres")
    late = "SELECT pg_sleep(0.3); INSERT INTO orders VALUES (9, 1, 1)"
    sent = "SELECT FROM pg_stat_activity WHERE query ~ '^SELECT pg_sleep.*freshet.touch'"
    with concurrent.futures.ThreadPoolExecutor() as pool:
        write = pool.submit(shop.run, late)
        wait_until(lambda: direct.execute(sent).rowcount)
        admin.execute("ALTER SCHEMA freshet RENAME TO moved")
        write.result()
