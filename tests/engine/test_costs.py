"""What a refresh reads and writes. Rows are counted here; bench/ takes times."""

import pytest

ROWS = 20_000


@pytest.fixture
def items(streams):
    streams.run(f"""
        CREATE TABLE items (id int PRIMARY KEY, basket int, kind int, price int, at timestamptz);
        CREATE INDEX ON items (basket);
        CREATE TABLE kinds (kind int PRIMARY KEY, label text);
        INSERT INTO items SELECT n, n / 10, n % 4, n * 7919 % 100003, now() - n * interval '1 hour'
        FROM generate_series(1, {ROWS}) n;
        INSERT INTO kinds SELECT n, n FROM generate_series(0, 4) n;
        ANALYZE""")
    return streams


@pytest.mark.parametrize("query", [
    "SELECT kind, count(*), avg(price), stddev(price),"
    " count(DISTINCT basket) AS n FROM items GROUP BY 1",
    "SELECT * FROM kinds k WHERE EXISTS (SELECT FROM items i WHERE i.kind = k.kind)",
    "SELECT * FROM kinds WHERE kind NOT IN (SELECT kind FROM items)",
    "SELECT label, (SELECT sum(price) FROM items i WHERE i.kind = k.kind) FROM kinds k",
    "SELECT id, sum(price) OVER (PARTITION BY basket ORDER BY id) FROM items",
    "SELECT basket, percentile_disc(0.5) WITHIN GROUP (ORDER BY price) FROM items GROUP BY 1",
    "SELECT id FROM items WHERE price > (SELECT avg(price) FROM items)",
    "SELECT kind, count(*) FROM items WHERE at > now() - interval '30 days 30 minutes' GROUP BY 1",
    "SELECT kind FROM items EXCEPT ALL SELECT kind FROM kinds",
])
def test_a_small_change_reads_little_of_the_source(items, query):
    items.create("result", query)
    items.run("UPDATE items SET price = price + 1, kind = 3 - kind WHERE id % 5000 = 7;"
              " DELETE FROM items WHERE id = 100")
    assert items.rows_read("items", "result") < ROWS / 100
    assert items.about("last_action", "result") == "differential"


@pytest.mark.parametrize("query, leaders", [
    ("SELECT id, price FROM items ORDER BY price DESC LIMIT 5", "SELECT max(price) FROM items"),
    ("SELECT id FROM items ORDER BY price OFFSET 3 FETCH FIRST 5 ROWS WITH TIES",
     "SELECT min(price) FROM items"),
    ("SELECT kind, min(price), max(price) FROM items GROUP BY 1",
     "SELECT max(price) FROM items GROUP BY kind"),
    ("SELECT DISTINCT ON (kind) kind, id FROM items ORDER BY kind, price",
     "SELECT min(price) FROM items GROUP BY kind"),
    ("SELECT * FROM (SELECT id, rank() OVER (PARTITION BY kind ORDER BY price) FROM items) q"
     " WHERE rank <= 3", "SELECT min(price) FROM items GROUP BY kind"),
    ("SELECT label, id FROM kinds k, LATERAL (SELECT id FROM items i WHERE i.kind = k.kind"
     " ORDER BY price LIMIT 2) q", "SELECT min(price) FROM items GROUP BY kind"),
])
def test_leaders_that_keep_leaving_rarely_cause_a_scan(items, query, leaders):
    items.create("result", query)
    scans = 0
    for _ in range(40):
        items.run(f"DELETE FROM items WHERE price IN ({leaders})")
        scans += items.rows_read("items", "result") > ROWS / 100
    assert scans <= 5


def test_a_reserve_that_runs_out_is_refilled(items):
    items.create("result", "SELECT id FROM items ORDER BY price LIMIT 5",
                 "schedule = manual, refresh_mode = differential")
    for bound in (400, 500, 1000, 99_990, 200_000):
        items.run(f"DELETE FROM items WHERE price < {bound}")
        assert items.refresh("result") != "full"


def test_a_row_keeps_its_place_against_those_that_tie_with_it(items):
    items.run("CREATE STREAM TABLE result WITH (schedule = manual, refresh_mode = differential)"
              " AS SELECT id FROM items ORDER BY kind LIMIT 50")
    shown = {id for (id,) in items.run("TABLE result")}
    leaving = min(shown)
    items.run(f"DELETE FROM items WHERE id = {leaving};"
              " INSERT INTO items SELECT -n, 0, 0 FROM generate_series(1, 30) n")
    items.run("REFRESH STREAM TABLE result")
    after = {id for (id,) in items.run("TABLE result")}
    assert (len(after), shown - after) == (50, {leaving})


@pytest.mark.parametrize("limit", ["ROWS ONLY", "ROWS WITH TIES"])
def test_an_offset_among_ties_skips_the_same_rows_each_time(items, limit):
    items.run("CREATE STREAM TABLE result WITH (schedule = manual, refresh_mode = differential) AS"
              f" SELECT id FROM items WHERE id < 80 ORDER BY kind OFFSET 5 FETCH FIRST 5 {limit}")
    shown = set(items.run("TABLE result"))
    for id in range(3):
        items.run(f"INSERT INTO items VALUES (-{id}, 0, 2); REFRESH STREAM TABLE result")
        assert set(items.run("TABLE result")) == shown


def test_a_step_that_scans_does_not_make_the_next_one_scan(items):
    items.run("""
        CREATE TABLE baskets (id int PRIMARY KEY, size int);
        INSERT INTO baskets SELECT n * 50, n FROM generate_series(1, 30) n;
        ANALYZE baskets""")
    items.create("result", "SELECT label, i.id FROM kinds k, baskets b, items i"
                           " WHERE i.basket = b.id AND i.kind = k.kind")
    items.run("UPDATE kinds SET label = 'new' WHERE kind = 1")
    assert items.rows_read("items", "result") < ROWS / 10


def test_rows_on_the_same_side_of_a_moving_average_meet_no_further_table(items):
    items.run(f"""
        CREATE TABLE notes (item int PRIMARY KEY, body text);
        INSERT INTO notes SELECT n, n FROM generate_series(1, {ROWS}) n;
        ANALYZE notes""")
    items.create("result", "SELECT body FROM items i JOIN notes ON item = id WHERE price >"
                           " (SELECT avg(price) FROM items j WHERE j.basket / 20 = i.basket / 20)")
    items.run("UPDATE items SET price = price + 1 WHERE id = 500")
    assert items.rows_read("notes", "result") < 20


def test_a_partner_among_many_is_not_counted_again(items):
    items.run("CREATE INDEX ON items (kind); ANALYZE items")
    items.create("result",
                 "SELECT label, count(id) FROM kinds LEFT JOIN items USING (kind) GROUP BY 1")
    items.run("INSERT INTO items VALUES (0, 0, 1, 1)")
    assert items.rows_read("items", "result") < ROWS / 100


def test_a_row_with_a_key_is_updated_in_place(items):
    items.create("result", "SELECT kind, sum(price) FROM items GROUP BY 1")
    items.run("ALTER TABLE result ADD UNIQUE (kind);"
              " CREATE TABLE child (kind int REFERENCES result (kind));"
              " INSERT INTO child VALUES (1)")
    items.run("UPDATE items SET price = 0 WHERE id = 1")
    assert items.refresh("result") == "differential"


@pytest.mark.parametrize("mode", ["differential", "full"])
def test_two_rows_swap_ranks_under_a_unique_index(items, mode):
    items.create("result", "SELECT kind, row_number() OVER (ORDER BY label) AS place FROM kinds",
                 f"schedule = manual, refresh_mode = {mode}")
    items.run("CREATE UNIQUE INDEX ON result (place); CREATE UNIQUE INDEX ON result (kind)")
    items.run("UPDATE kinds SET label = 3 - kind WHERE kind IN (1, 2)")
    assert items.refresh("result") == {"differential": "partial", "full": "full"}[mode]


def test_a_bare_row_number_stays_a_numbering(items):
    items.run("CREATE STREAM TABLE result WITH (schedule = manual, refresh_mode = differential)"
              " AS SELECT row_number() OVER () AS n, label FROM kinds")
    items.run("CREATE UNIQUE INDEX ON result (n)")
    items.run("DELETE FROM kinds WHERE kind < 2; INSERT INTO kinds VALUES (9, 'new')")
    items.run("REFRESH STREAM TABLE result")
    assert items.run("SELECT array_agg(n ORDER BY n), array_agg(label ORDER BY label) FROM result"
                     ).fetchone() == ([1, 2, 3, 4], ["2", "3", "4", "new"])


def test_a_distance_join_is_differential(streams, admin):
    if not admin.execute("SELECT FROM pg_available_extensions WHERE name = 'postgis'").rowcount:
        pytest.skip("this server has no PostGIS")
    admin.execute("CREATE EXTENSION postgis")
    streams.run(f"""
        CREATE TABLE homes (id int PRIMARY KEY, place geometry(Point));
        CREATE TABLE shops (id int PRIMARY KEY, place geometry(Point));
        INSERT INTO homes SELECT n, ST_Point(n % 200, n / 200) FROM generate_series(1, {ROWS}) n;
        INSERT INTO shops SELECT n, ST_Point(n * 9, n * 4) FROM generate_series(1, 20) n;
        CREATE INDEX ON homes USING gist (place); ANALYZE homes, shops""")
    streams.create("near", "SELECT s.id, h.place, ST_Distance(s.place, h.place) FROM shops s"
                           " JOIN homes h ON ST_DWithin(s.place, h.place, 2)")
    streams.run("UPDATE shops SET place = ST_Point(50, 50) WHERE id = 3;"
                " DELETE FROM homes WHERE id = 809")
    assert streams.rows_read("homes", "near") < ROWS / 100
    assert streams.about("last_action", "near") == "differential"
