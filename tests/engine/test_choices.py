"""How a refresh chooses its way, and that no shortcut changes its result."""

import pytest

from harness import wait_until

from .streams import Streams

TOTALS = "SELECT kind, sum(price) FROM items GROUP BY 1"


@pytest.fixture
def items(streams):
    streams.run("""
        CREATE TABLE items (id int PRIMARY KEY, kind int, price int);
        CREATE INDEX ON items (kind);
        INSERT INTO items SELECT n, n % 2, 1 + n % 100 FROM generate_series(1, 60000) n;
        CREATE TABLE kinds (kind int PRIMARY KEY, label text);
        INSERT INTO kinds VALUES (0, 'even'), (1, 'odd');
        ANALYZE""")
    return streams


def pretend(streams, **measured):
    """Real timings would make the choice depend on the machine."""
    streams.run("UPDATE freshet.own_progress SET "
                + ", ".join(f"{name} = {value}" for name, value in measured.items()))


def change(streams, rows):
    streams.run("UPDATE items SET price = price + 1 WHERE id <= %s", rows // 2)
    return streams.refresh("totals")


def test_unmeasured_auto_recomputes_past_a_fifth_of_the_rows(items):
    items.create("totals", TOTALS)
    assert change(items, 30000) == "full"
    assert change(items, 6000) == "differential"


def test_auto_follows_what_it_has_measured(items):
    items.create("totals", TOTALS)
    pretend(items, full_seconds=1, delta_rows=4000, delta_seconds=2)
    assert change(items, 4000) == "full"
    assert change(items, 100) == "differential"
    pretend(items, full_seconds=1, delta_rows=30000, delta_seconds=0.5)
    assert change(items, 40000) == "differential"


def test_a_small_measurement_does_not_judge_a_large_change(items):
    items.create("totals", TOTALS)
    pretend(items, full_seconds=1, delta_rows=1200, delta_seconds=0.2)
    assert change(items, 10000) == "differential"


def test_a_large_change_that_keeps_coming_is_soon_tried(items):
    items.create("totals", TOTALS)
    pretend(items, untried_share=0.2)
    assert change(items, 24000) == "full"
    assert any(change(items, 24000) == "differential" for _ in range(3))


def test_small_changes_do_not_make_auto_forget_that_a_large_one_lost(items):
    items.create("totals", TOTALS)
    pretend(items, full_seconds=0.0001, untried_share=1)
    assert change(items, 30000) == "differential"
    pretend(items, full_seconds=1, delta_rows=1200, delta_seconds=0.2)
    assert change(items, 30000) == "full"


def test_a_stale_measurement_is_made_again(items):
    items.create("totals", TOTALS)
    pretend(items, delta_rows=4000, delta_seconds=1.2)
    actions = []
    for _ in range(6):
        pretend(items, full_seconds=1)
        actions.append(change(items, 4000))
    assert actions[0] == "full" and actions[-1] == "differential"


PAIRS = "SELECT DISTINCT id % 59000, price FROM items"


def flood(streams, full_seconds=1):
    """Returns whether the stages' state was left stale."""
    pretend(streams, full_seconds=full_seconds, delta_rows=4000, delta_seconds=2)
    assert change(streams, 8000) == "full"
    return streams.value("SELECT state_lost FROM freshet.own_progress")


def test_a_run_of_large_changes_leaves_large_state_alone(items):
    items.create("totals", PAIRS)
    assert [flood(items) for _ in range(3)] == [False, True, True]
    assert items.refresh("totals") == "none" and flood(items)
    assert [change(items, 100) for _ in range(2)] == ["full", "differential"]
    assert [flood(items) for _ in range(2)] == [False, True]
    items.run("UPDATE items SET price = 0; REFRESH STREAM TABLE totals FULL")
    assert change(items, 100) == "differential"


def test_small_state_that_is_quick_to_build_is_rebuilt_after_every_large_change(items):
    items.create("totals", TOTALS)
    pretend(items, query_share=0.9)
    assert [flood(items) for _ in range(2)] == [False, False]
    assert change(items, 100) == "differential"


def test_a_run_of_large_changes_measures_what_small_state_costs(items):
    items.create("totals", TOTALS)
    share = "SELECT query_share FROM freshet.own_progress"
    assert not flood(items) and items.value(share) is None
    assert flood(items, full_seconds=0.0001) and items.value(share) == 1
    assert [change(items, 100) for _ in range(2)] == ["full", "differential"]
    assert [flood(items) for _ in range(2)] == [False, False]
    assert 0.75 < items.value(share) < 1


def test_sources_of_another_size_say_nothing_of_what_state_costs(items):
    items.create("totals", TOTALS)
    assert not flood(items)
    pretend(items, full_rows=1000000, untried_share=0.01)
    items.run("UPDATE items SET price = price + 1")
    assert items.refresh("totals") == "full"
    assert items.run("SELECT state_lost, query_share FROM freshet.own_progress").fetchone() == (
        True, None)


def test_a_rebuild_after_a_small_change_starts_no_run_of_large_ones(items):
    items.create("totals", PAIRS)
    assert [flood(items) for _ in range(2)] == [False, True]
    assert change(items, 100) == "full"
    for _ in range(2):
        assert not flood(items) and change(items, 100) == "differential"


def test_a_table_without_state_has_none_to_leave(items):
    items.create("totals", "SELECT id, price FROM items WHERE id <= 4000")
    assert [flood(items) for _ in range(2)] == [False, False]


def test_a_continuous_table_keeps_its_state(items):
    items.create("totals", PAIRS, "")
    items.run("ALTER STREAM TABLE totals SUSPEND")
    assert [flood(items) for _ in range(2)] == [False, False]


def test_auto_recomputes_when_one_row_reaches_most_others(items):
    query = "SELECT sum(price * length(label)) FROM items JOIN kinds USING (kind)"
    items.create("totals", query)
    items.create("always", query, "schedule = manual, refresh_mode = differential")
    pretend(items, full_seconds=0.01)
    items.run("UPDATE kinds SET label = label || 's'")
    assert (items.refresh("totals"), items.refresh("always")) == ("full", "differential")


SPREAD = "SELECT id, label FROM items JOIN kinds USING (kind) WHERE id <= 30000"


def relabel(streams, kinds="0, 1"):
    streams.run(f"UPDATE kinds SET label = md5(label) WHERE kind IN ({kinds})")
    return streams.refresh("totals")


def test_small_changes_are_applied_around_one_that_fans_out(items):
    items.run("INSERT INTO kinds VALUES (2, 'rare'); INSERT INTO items VALUES (0, 2, 1)")
    items.create("totals", SPREAD)
    for _ in range(2):
        pretend(items, full_seconds=0.05)
        assert [relabel(items), relabel(items, "2")] == ["full", "differential"]
        items.run("UPDATE items SET kind = 1 - kind WHERE id BETWEEN 1 AND 50")
        assert items.refresh("totals") == "differential"


def test_auto_learns_what_a_fan_out_costs(items):
    items.create("totals", SPREAD)
    pretend(items, full_seconds=0.001, fan_out_rate=10 ** 8)
    assert [relabel(items) for _ in range(2)] == ["differential", "full"]


def test_a_run_of_fan_outs_leaves_large_state_alone(items):
    items.create("totals", "SELECT count(*) FROM (SELECT DISTINCT id % 50000, price, label"
                           " FROM items JOIN kinds USING (kind)) q")
    lost = []
    for _ in range(3):
        pretend(items, full_seconds=0.01)
        assert relabel(items) == "full"
        lost.append(items.value("SELECT state_lost FROM freshet.own_progress"))
    assert lost == [False, True, True]
    assert [change(items, 100) for _ in range(2)] == ["full", "differential"]


@pytest.fixture
def notes(items):
    """A change to `kinds` whose label is 'slow' takes long, and no count of rows shows that."""
    items.run("""CREATE FUNCTION weigh(text) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
                 'BEGIN PERFORM pg_sleep(0.1) WHERE $1 = ''slow''; RETURN length($1); END'""")
    items.create("totals", "SELECT sum(price) FROM items UNION ALL SELECT weigh(label) FROM kinds")

    def note(label, full_seconds=0.01):
        pretend(items, full_seconds=full_seconds)
        items.run("UPDATE kinds SET label = %s WHERE kind = 0", label)
        items.run("UPDATE kinds SET label = 'even' WHERE kind = 0")
        return items.refresh("totals")
    return note


def test_auto_avoids_a_change_that_was_costly_twice_and_tries_it_again_later(items, notes):
    assert [notes("slow") for _ in range(3)] == ["differential", "differential", "full"]
    assert change(items, 100) == "differential"
    assert [notes("slow") for _ in range(5)] == ["full"] * 3 + ["differential", "full"]


def test_auto_stops_trying_a_change_that_takes_long_to_be_found_too_large(items):
    """Only a try sees the label that came and went, since only a try reads the log."""
    items.run("""CREATE FUNCTION weigh(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$BEGIN
                     IF $1 = 'slow' THEN RAISE NOTICE 'tried'; PERFORM pg_sleep(0.25); END IF;
                     RETURN $1;
                 END$$;
                 CREATE TABLE notes (note text)""")
    items.create("totals", "SELECT max(weigh(note)) FROM notes UNION ALL"
                           " SELECT max(label || id) FROM items JOIN kinds USING (kind)")
    tried = []
    for _ in range(7):
        pretend(items, full_seconds=0.01)
        items.run("INSERT INTO notes VALUES ('slow'); DELETE FROM notes")
        items.notices.clear()
        assert relabel(items) == "full"
        tried.append("tried" in items.notices)
    assert tried == [True, True, False, False, False, False, True]


@pytest.mark.parametrize("query_share, third", [(0.001, "full"), (1, "differential")])
def test_a_slow_change_is_weighed_against_running_only_the_query(items, notes, query_share, third):
    pretend(items, query_share=query_share)
    assert [notes("slow", full_seconds=10) for _ in range(3)] == ["differential"] * 2 + [third]


def test_one_slow_refresh_changes_no_choice(notes):
    for _ in range(2):
        assert [notes("slow"), notes("quick", full_seconds=10)] == ["differential"] * 2


@pytest.mark.parametrize("query", [
    "SELECT id, 100 / price AS share FROM items",
    "SELECT kind, sum(100 / price) FROM items GROUP BY 1",
    "SELECT id FROM items JOIN kinds USING (kind) WHERE 100 / price > 50",
    "SELECT 100 / price AS share FROM items WHERE id < 9 UNION ALL SELECT kind FROM kinds",
    "SELECT id, generate_series(1, 1 + (price = 0)::int * 2000000000) FROM items WHERE id < 9",
])
def test_a_row_that_came_and_went_fails_nothing(items, query):
    items.create("result", query)
    items.run("UPDATE items SET price = 0 WHERE id = 1; UPDATE items SET price = 7 WHERE id = 1")
    assert items.refresh("result") == "differential"


def test_a_repeated_refresh_finds_what_the_name_means_now(shop, proxy):
    other = Streams(proxy.connect())
    shop.create("first", "SELECT count(*) FROM orders")
    shop.create("second", "SELECT sum(amount) FROM orders")

    def refreshes(query):
        other.run("INSERT INTO orders SELECT max(id) + 1, 1, 1 FROM orders")
        shop.run("REFRESH STREAM TABLE first")
        assert shop.difference("first", query) is None

    for _ in range(2):
        refreshes("SELECT count(*) FROM orders")
    other.run("ALTER TABLE first RENAME TO third; ALTER TABLE second RENAME TO first")
    refreshes("SELECT sum(amount) FROM orders")
    other.run("DROP STREAM TABLE first")
    assert shop.error("REFRESH STREAM TABLE first").sqlstate == "42P01"
    other.create("first", "SELECT max(id) FROM orders")
    for _ in range(2):
        refreshes("SELECT max(id) FROM orders")
    other.run("CREATE SCHEMA nearer")
    other.create("nearer.first", "SELECT count(id) FROM orders")
    shop.run("SET search_path = nearer, public")
    refreshes("SELECT count(id) FROM orders")


def test_a_repeated_refresh_still_runs_as_the_owner(shop, proxy):
    shop.create("who", "SELECT current_user::text AS name")
    mighty = Streams(proxy.connect("postgres"))
    for role in ("app", "app", "NONE"):
        mighty.run(f"SET ROLE {role}")
        mighty.run("REFRESH STREAM TABLE who")
        assert shop.value("TABLE who") == "app"


def test_logs_are_trimmed_with_or_without_a_scheduler(items, make_role, admin, proxy):
    items.create("totals", TOTALS)
    change(items, 6000)
    wait_until(lambda: items.logged("items") == 0)
    items.run("DROP STREAM TABLE totals")

    make_role("loner", "")
    admin.execute("GRANT CREATE ON SCHEMA public TO loner; GRANT ALL ON items TO loner")
    loner = Streams(proxy.connect("loner"))
    loner.create("totals", TOTALS)
    change(loner, 6000)
    assert loner.value("SELECT count(*) FROM freshet_loner.\"items#log\"") == 0
