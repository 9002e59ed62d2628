"""Scheduled refreshes."""

import time

from engine.streams import REVENUE, Streams
from harness import wait_until


def test_a_continuous_table_follows_writes_around_the_proxy(shop, direct):
    shop.create(options="")
    for write in ("INSERT INTO orders VALUES (4, 2, 1)", "UPDATE customers SET region = 'all'",
                  "TRUNCATE orders"):
        direct.execute(write)
        shop.catches_up()
    wait_until(lambda: shop.logged("orders") == 0)


def test_durations_wait_and_manual_tables_stay(shop):
    shop.create("soon", options="schedule = '300ms'")
    shop.create("late", options="schedule = '1h'")
    shop.create("never")
    for number in (1, 2):
        shop.run(f"DELETE FROM orders WHERE id = {number}")
        shop.catches_up("soon")
    assert shop.difference("late") and shop.difference("never")


def test_a_table_made_in_a_transaction_or_with_no_data_is_picked_up(shop):
    with shop.connection.transaction():
        shop.run(f"CREATE STREAM TABLE revenue AS {REVENUE} WITH NO DATA")
    shop.catches_up(query=REVENUE)


def test_full_mode_follows_commits_too(shop):
    shop.create(options="refresh_mode = full")
    shop.run("DELETE FROM orders WHERE id = 1")
    shop.catches_up()
    assert shop.about("last_action") == "full"


def test_nothing_is_written_while_nothing_changes(shop):
    shop.create(options="")
    shop.create("recent", "SELECT id FROM orders WHERE to_timestamp(id) < now()", "")
    shop.run("DELETE FROM orders WHERE id = 1")
    shop.catches_up()

    def stays_quiet():
        before = shop.value("SELECT pg_current_snapshot()")
        time.sleep(2.5)
        return shop.value("SELECT pg_current_snapshot()") == before
    wait_until(stays_quiet)


def test_a_failing_table_fails_no_write_and_recovers(shop, proxy):
    shop.create("shares", "SELECT id, 100 / amount AS share FROM orders", "")
    shop.create(options="")
    shop.run("INSERT INTO orders VALUES (4, 1, 0)")
    wait_until(lambda: shop.about("status", "shares") == "failing")
    assert shop.about("last_error", "shares") == "division by zero"
    shop.run("INSERT INTO orders VALUES (5, 1, 5)")
    shop.catches_up()
    shop.run("DELETE FROM orders WHERE id = 4")
    shop.catches_up("shares")
    assert shop.about("(status, last_error)", "shares") == ("active", None)
    assert "division" not in proxy.log()


def test_changes_made_while_the_proxy_was_down_arrive(shop, proxy, direct):
    shop.create(options="")
    proxy.kill()
    direct.execute("DELETE FROM orders WHERE id = 1")
    proxy.start()
    Streams(direct).catches_up(query=REVENUE)


def test_refresh_survives_a_server_crash(shop, postgres, database):
    shop.create(options="")
    postgres.kill()
    postgres.start()
    plain = Streams(database.connect())
    plain.run("DELETE FROM orders WHERE id = 1")
    plain.catches_up(query=REVENUE)


def test_a_changed_definition_is_compiled_again(shop, direct):
    shop.run("CREATE VIEW big AS SELECT id FROM orders WHERE amount > 5")
    shop.create("copy", "TABLE big", "")
    direct.execute("CREATE OR REPLACE VIEW big AS SELECT id + 5 AS id FROM customers")
    shop.catches_up("copy")
    direct.execute("INSERT INTO customers VALUES (3)")
    shop.catches_up("copy")
    assert shop.about("last_action", "copy") == "differential"


def test_every_database_that_may_be_entered_is_served(start_proxy, database, make_database, admin):
    closed, other = make_database(), make_database()
    admin.execute(f'REVOKE CONNECT ON DATABASE "{closed.name}" FROM PUBLIC, app, service')
    proxy = start_proxy(all_databases=True)
    for served in (database, other):
        streams = Streams(proxy.connect(dbname=served.name))
        streams.run("CREATE TABLE t (a int)")
        streams.create("copy", "TABLE t", "")
        streams.run("INSERT INTO t VALUES (1)")
        streams.catches_up("copy")
    assert closed.name not in proxy.log()


def test_the_scheduler_makes_way_for_a_template_copy(shop, database, postgres, proxy):
    shop.create(options="")
    shop.run("DELETE FROM orders WHERE id = 1")
    shop.catches_up()
    proxy.close_connections()
    with postgres.connect() as admin:
        admin.execute(f'CREATE DATABASE twin TEMPLATE "{database.name}"')
        admin.execute("DROP DATABASE twin WITH (FORCE)")
    again = Streams(database.connect())
    again.run("DELETE FROM orders WHERE id = 2")
    again.catches_up(query=REVENUE)


def test_without_the_temp_privilege_it_still_follows(shop, admin, database):
    admin.execute(f'REVOKE TEMP ON DATABASE "{database.name}" FROM PUBLIC, app, service')
    shop.create(options="")
    shop.run("DELETE FROM orders WHERE id = 1")
    shop.catches_up()
