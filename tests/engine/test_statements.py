"""CREATE, REFRESH, DROP and SHOW, as a user types them."""

import pytest

from engine.streams import REVENUE, Streams


def test_a_refresh_applies_only_what_changed(shop):
    shop.create()
    assert shop.difference() is None
    assert shop.refresh() == "none"
    shop.run("UPDATE orders SET customer = 2 WHERE id = 1")
    assert shop.refresh() == "differential"
    shop.run("REFRESH STREAM TABLE revenue FULL")
    assert shop.about("last_action") == "full"
    assert shop.difference() is None


def test_refresh_function_needs_no_proxy(shop, proxy, direct):
    shop.create()
    proxy.stop()
    plain = Streams(direct)
    plain.run("DELETE FROM orders WHERE id = 3")
    assert plain.value("SELECT freshet.refresh('revenue')") == "differential"
    assert plain.difference(query=REVENUE) is None


def test_column_names_quoting_and_schemas(shop):
    shop.run('CREATE SCHEMA "Odd $ch#ema"')
    name = '"Odd $ch#ema"."it\'s ""%s"" ${x}"'
    shop.run(f"create /* c */ stream table {name} (w, \"C 2\") with (Schedule => MANUAL)"
             " as select id, amount from orders -- end")
    shop.run("INSERT INTO orders VALUES (4, 1, 1)")
    assert shop.refresh(name, 'SELECT id AS w, amount AS "C 2" FROM orders') == "differential"


def test_columns_named_like_our_own(streams):
    names = "w, r, h, t, n, c1, budget, in_place, delta_1, ctid_, before, after, stays, x"
    streams.run(f"CREATE TABLE pairs ({names.replace(',', ' int,')} int)")
    streams.create("change", f"SELECT {names}, (SELECT max(w) FROM pairs q WHERE q.r > pairs.h)"
                             " FROM pairs")
    for step in ("INSERT INTO pairs (w, r, h) VALUES (1, 2, 1), (5, 3, 2)",
                 "UPDATE pairs SET budget = 7, w = w + 1"):
        streams.run(step)
        assert streams.refresh("change") == "differential"


def test_line_breaks_in_literals_are_kept(shop):
    shop.create("lines", "SELECT id, 'a\n  b$body$\\' || amount AS \"x\ny\" FROM orders")
    shop.run("INSERT INTO orders VALUES (4, 1, 1)")
    assert shop.refresh("lines") == "differential"


def test_long_names_that_differ_only_at_the_end(shop):
    names = ["é" * 30 + ending for ending in "ab"]
    for name in names:
        shop.create(name)
    shop.run("DELETE FROM orders WHERE id = 1")
    assert [shop.refresh(name) for name in names] == ["differential"] * 2


def test_a_table_of_no_columns(shop):
    shop.create("blank", "SELECT FROM orders")
    shop.run("DELETE FROM orders WHERE id = 1")
    assert shop.refresh("blank") == "differential"


def test_with_no_data_is_empty_until_refreshed(shop):
    shop.run(f"CREATE STREAM TABLE revenue WITH (schedule = manual) AS {REVENUE} WITH NO DATA")
    assert shop.value("SELECT count(*) FROM revenue") == 0
    assert shop.refresh(query=REVENUE) == "full"


def test_if_exists_and_if_not_exists(shop):
    shop.run("DROP STREAM TABLE IF EXISTS revenue")
    shop.create()
    shop.run("CREATE STREAM TABLE IF NOT EXISTS revenue AS SELECT 1")
    assert shop.notices == ['stream table "revenue" does not exist, skipping',
                            'relation "revenue" already exists, skipping']
    assert shop.difference() is None


def test_show_lists_the_tables(shop):
    assert shop.run("SHOW STREAM TABLES").fetchall() == []
    shop.create()
    (row,) = shop.run("SHOW STREAM TABLES")
    assert row[:4] == ("revenue", "manual", "differential", "active")


def test_drop_leaves_nothing(shop):
    shop.create()
    shop.create("regions", "SELECT region FROM revenue")
    assert shop.error("DROP STREAM TABLE revenue").sqlstate == "2BP01"
    shop.run("DELETE FROM orders WHERE id = 3")
    assert shop.refresh() == shop.refresh("regions") == "differential"
    shop.run("DROP STREAM TABLE revenue, regions")
    assert shop.leftovers() == []


def test_rollback_undoes_create_refresh_and_drop(shop):
    with shop.connection.transaction(force_rollback=True):
        shop.create()
        assert shop.notices[0].startswith("writers of orders, customers wait until this")
        shop.run("INSERT INTO orders VALUES (4, 2, 1)")
        assert shop.refresh() == "differential"
    assert shop.leftovers() == []

    shop.create()
    with shop.connection.transaction(force_rollback=True):
        shop.run("DELETE FROM orders")
        shop.refresh()
        shop.run("DROP STREAM TABLE revenue")
    assert shop.refresh() == "none"


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
def test_own_writes_count_once(shop, isolation):
    shop.run(f"BEGIN ISOLATION LEVEL {isolation}")
    shop.run("INSERT INTO orders VALUES (4, 2, 1)")
    shop.create()
    for number in (5, 6):
        shop.run(f"INSERT INTO orders VALUES ({number}, 2, 1)")
        shop.refresh()
    shop.run("INSERT INTO orders VALUES (7, 1, 1)")
    shop.run("COMMIT")
    shop.refresh()
    assert shop.refresh() == "none"


def test_a_migration_drops_a_stream_table_and_then_its_source(shop):
    shop.create()
    shop.run("DROP STREAM TABLE revenue; DROP TABLE orders; ALTER TABLE customers DROP region")
    shop.run("INSERT INTO customers VALUES (3)")


@pytest.mark.parametrize("statement, sqlstate, cause, at", [
    ("CREATE STREAM TABLE s AS SELECT id FORM orders", "42601", "syntax error", "orders"),
    ("CREATE STREAM TABLE s SELECT 1", "42601", "syntax error", "SELECT"),
    ("CREATE STREAM TABLE s WITH (speed = 1) AS SELECT 1", "22023", '"speed"', "speed"),
    ("CREATE STREAM TABLE \"é\" AS SELECT 'ü' FROM missing", "42P01", '"missing"', "missing"),
    ("CREATE STREAM TABLE s AS SELECT nope FROM orders", "42703", '"nope"', "nope"),
    ("CREATE STREAM TABLE s AS SELECT 1 / (id - 2) FROM orders", "22012", "division by zero", None),
    ("CREATE STREAM TABLE s AS SELECT id, id FROM orders", "42701", '"id"', None),
    ("CREATE STREAM TABLE s AS SELECT * FROM secret", "42501", "secret", None),
    ("CREATE STREAM TABLE s AS SELECT * FROM scratch", "0A000", "temporary", None),
    ("CREATE STREAM TABLE pg_temp.s AS SELECT 1", "0A000", "temporary", None),
    ("CREATE STREAM TABLE nowhere.s AS SELECT 1", "3F000", '"nowhere"', None),
    ("CREATE STREAM TABLE orders AS SELECT 1", "42P07", '"orders"', None),
    ("REFRESH STREAM TABLE missing", "42P01", '"missing"', None),
    ("REFRESH STREAM TABLE orders", "42809", "not a stream table", None),
    ("DROP STREAM TABLE orders", "42809", "not a stream table", None),
])
def test_an_error_names_its_cause_and_leaves_nothing(shop, admin, statement, sqlstate, cause, at):
    admin.execute("CREATE TABLE secret (a int)")
    shop.run("CREATE TEMP TABLE scratch (a int)")
    error = shop.error(statement)
    assert (error.sqlstate, cause in error.message_primary) == (sqlstate, True)
    assert error.statement_position == (at and str(statement.index(at) + 1))
    assert shop.leftovers() == []


def test_a_service_role_that_cannot_install_the_catalog_is_named(shop, admin, database):
    admin.execute(f'REVOKE CREATE ON DATABASE "{database.name}" FROM service, app')
    error = shop.error("CREATE STREAM TABLE s AS SELECT 1")
    assert "service role cannot install the catalog" in error.message_primary
    assert "CREATE" in error.message_hint


def test_another_catalog_format_is_refused(shop, admin):
    shop.create()
    admin.execute("ALTER FUNCTION freshet.format_2 RENAME TO format_3")
    assert "has format 3" in shop.error("REFRESH STREAM TABLE revenue").message_primary


def test_auto_says_why_it_recomputes_and_differential_refuses(shop):
    shop.run("CREATE VIEW sampled AS SELECT * FROM orders WHERE random() < 2")
    error = shop.error("CREATE STREAM TABLE lucky WITH (refresh_mode = differential)"
                       " AS TABLE sampled")
    reason = "It calls random(), which is volatile, through view public.sampled."
    assert (error.sqlstate, error.message_detail) == ("0A000", reason)
    shop.create("lucky", "TABLE sampled")
    assert reason in shop.notices[0]
    assert shop.about("effective_mode || ': ' || mode_reason", "lucky") == f"full: {reason}"
    shop.run("DELETE FROM orders WHERE id = 1")
    assert shop.refresh("lucky") == "full"


def test_auto_recomputes_a_large_change_and_differential_does_not(shop):
    shop.create()
    shop.create("always", options="schedule = manual, refresh_mode = differential")
    shop.run("INSERT INTO orders SELECT n, 1 + n % 2, n FROM generate_series(10, 5000) n")
    assert (shop.refresh(), shop.refresh("always")) == ("full", "differential")
    shop.run("DELETE FROM orders WHERE id = 10")
    assert shop.refresh() == "differential"


def test_a_full_refresh_leaves_unchanged_rows_alone(shop):
    shop.create("copy", "SELECT id, amount FROM orders", "schedule = manual, refresh_mode = full")
    place = "SELECT ctid FROM copy WHERE id = 1"
    before = shop.value(place)
    shop.run("UPDATE orders SET amount = 0 WHERE id = 2")
    assert shop.refresh("copy") == "full"
    assert shop.value(place) == before


def test_writing_by_hand_is_refused_but_truncate_is_not(shop):
    shop.create()
    for write in ("DELETE FROM revenue", "UPDATE revenue SET count = 0",
                  "INSERT INTO revenue VALUES ('x')"):
        assert shop.error(write).sqlstate == "42809"
    shop.run("TRUNCATE revenue")
    assert shop.refresh() == "full"


def test_the_creators_settings_hold_in_every_refresh(streams):
    streams.run("CREATE TABLE events (at timestamptz, f float8, b bytea)")
    pinned = "SET TimeZone = 'Asia/Tokyo'; SET DateStyle = German; SET bytea_output = escape"
    streams.run(pinned)
    streams.create("days", "SELECT date_trunc('day', at)::date::text AS day, b::text FROM events"
                           " WHERE at > '02.01.2020'")
    streams.run("RESET ALL; INSERT INTO events VALUES ('2020-01-05 20:00+00', 1, 'a')")
    streams.run("REFRESH STREAM TABLE days")
    assert streams.run("TABLE days").fetchall() == [("06.01.2020", "a")]
    assert streams.about("last_action", "days") == "differential"


@pytest.mark.parametrize("query", [
    "SELECT " + "abs(" * 1100 + "id" + ")" * 1100 + " FROM orders",
    "SELECT id FROM " + "(SELECT id FROM " * 250 + "orders" + ") q" * 250,
    " UNION ALL ".join(f"(SELECT DISTINCT id + {n} FROM orders WHERE id > {n})"
                       for n in range(600)),
    "SELECT '" + "x" * 1_100_000 + "'",
], ids=["expression", "subqueries", "stages", "bytes"])
def test_a_query_past_a_limit_is_refused(shop, query):
    assert shop.error(f"CREATE STREAM TABLE huge AS {query}").sqlstate in ("54000", "54001")
    assert shop.leftovers() == []
