"""Large statements, whose rows are logged in chunks."""

import concurrent.futures

import pytest

from engine.streams import Streams
from harness import wait_until

HEAD = 100
CHUNK = 250
DIFFERENTIAL = "schedule = manual, refresh_mode = differential"
CHUNKS = 'SELECT count(*) FROM freshet_app."{}#chunks"'


def fill(streams, rows, first=10):
    streams.run(f"INSERT INTO orders SELECT n, n % 2 + 1, nullif(n % 7, 0), 'note ' || n"
                f" FROM generate_series({first}, {first + rows - 1}) n")


def chunks(streams, table="orders"):
    return streams.value(CHUNKS.format(table))


@pytest.fixture
def copied(shop):
    shop.create("copied", "SELECT id, amount, note FROM orders", DIFFERENTIAL)
    return shop


def test_every_row_is_logged_once_around_the_boundaries(copied):
    assert copied.value("SELECT freshet.chunk_rows()") == CHUNK
    for rows in [0, HEAD // 2, HEAD // 2 + 1, HEAD - 1, HEAD, HEAD + 1, (HEAD + CHUNK) // 2,
                 HEAD + CHUNK - 1, HEAD + CHUNK, HEAD + CHUNK + 1, HEAD + 3 * CHUNK]:
        for statement, changes in [
                (f"INSERT INTO orders SELECT -n, 1, n FROM generate_series(1, {rows}) n", rows),
                ("UPDATE orders SET note = nullif(id % 3, 0) WHERE id < 0", 2 * rows),
                ("DELETE FROM orders WHERE id < 0", rows)]:
            with copied.connection.transaction():
                own = CHUNKS.format("orders") + " WHERE xid = pg_current_xact_id()"
                copied.run(statement)
                assert copied.value(own) == max(changes - HEAD, 0) // CHUNK
            assert copied.value("SELECT pending_changes FROM freshet.sources") == changes
            assert copied.refresh("copied") == ("differential" if rows else "none")


def test_copy_is_packed_and_trimmed(copied):
    with copied.connection.cursor().copy("COPY orders (id, note) FROM STDIN") as copy:
        for number in range(10, 2010):
            copy.write_row((number, None if number % 2 else "{a,\"b}"))
    assert chunks(copied) == 7
    assert copied.value("""SELECT log_size > pg_total_relation_size('freshet_app."orders#log"')
                           FROM freshet.sources""")
    assert copied.refresh("copied") == "differential"
    wait_until(lambda: copied.logged("orders") == 0)
    copied.run("DROP STREAM TABLE copied")
    wait_until(lambda: not copied.leftovers())


def test_chunks_wait_for_a_slow_reader_and_a_late_commit(copied, database):
    copied.create(options=DIFFERENTIAL)
    slow = Streams(database.connect(autocommit=False))
    fill(slow, 1000)
    fill(copied, 1000, first=2000)
    assert copied.refresh("copied") == "differential"
    slow.connection.commit()
    for name in ("copied", "revenue"):
        copied.run("SELECT freshet.trim('freshet_app', '{copied}')")
        assert copied.refresh(name) == "differential"


def test_large_and_compressed_values_are_not_packed(copied):
    copied.run("""
        INSERT INTO orders SELECT n, 1, n, CASE n % 50
            WHEN 0 THEN repeat('x', 50000)
            WHEN 1 THEN (SELECT string_agg(md5((n + i)::text), '') FROM generate_series(1, 500) i)
            ELSE 'short' END
        FROM generate_series(10, 2000) n""")
    assert copied.refresh("copied") == "differential"
    for change in ["UPDATE orders SET amount = 0", "DELETE FROM orders"]:
        copied.run(change)
        assert copied.value("""SELECT max(length(value)) FROM freshet_app."orders#chunks" c,
                               json_each_text(to_json(c)) WHERE key ~ '^c'""") < 10 * CHUNK
        assert copied.refresh("copied") == "differential"


@pytest.mark.parametrize("declared, value, packed", [
    ("char(5)", "n", True),
    ("bit(12)", "n", True),
    ('"char"', "chr(97 + n % 20)", True),
    ("numeric(9, 3)", "n / 7.0", True),
    ('name COLLATE "POSIX"', "n::text", True),
    ("jsonb", "jsonb_build_array(n)", True),
    ("int4range", "int4range(n, n + n % 2)", True),
    ("box", "box(point(n, 0), point(0, 1))", True),
    ("code", "n", True),
    ("mood", "(enum_range(NULL::mood))[n % 2 + 1]", True),
    ("mood[]", "enum_range(NULL::mood)", True),
    ("int[]", "array_fill(n, ARRAY[n % 3])", False),
    ("int2vector", "(n || ' 1')::int2vector", False),
    ("pair", "ROW(n, NULL)", False),
])
def test_each_kind_of_type_comes_through(streams, declared, value, packed):
    streams.run(f"""CREATE DOMAIN code AS varchar(8) CHECK (VALUE <> '');
                    CREATE TYPE mood AS ENUM ('low', 'high');
                    CREATE TYPE pair AS (a int, b text);
                    CREATE TABLE things (w int, chunk {declared})""")
    streams.create("seen", "SELECT w, chunk::text FROM things", DIFFERENTIAL)
    streams.run(f"INSERT INTO things SELECT n, CASE WHEN n % 9 > 0 THEN ({value})::{declared} END"
                " FROM generate_series(1, 700) n")
    assert bool(chunks(streams, "things")) == packed
    assert streams.refresh("seen") == "differential"
    streams.run("ALTER DOMAIN code RENAME TO a; ALTER TYPE mood RENAME TO b;"
                " ALTER TYPE pair RENAME TO c")
    streams.run("UPDATE things SET w = -w")
    streams.refresh("seen")


@pytest.mark.parametrize("width", [0, 200, 600])
def test_any_number_of_columns_comes_through(streams, width):
    names = [f"v{number}" for number in range(width)]
    streams.run(f"CREATE TABLE wide (id int{''.join(f', {name} text' for name in names)})")
    streams.create("seen", f"SELECT count(*), max(coalesce({', '.join(names + ['NULL'])}))"
                           " FROM wide", DIFFERENTIAL)
    values = ", n % 10" * width
    streams.run(f"INSERT INTO wide SELECT n{values} FROM generate_series(1, 400) n")
    assert streams.refresh("seen") == "differential"


def test_a_writers_settings_do_not_matter(copied, direct):
    direct.execute("""
        CREATE SCHEMA trap;
        CREATE FUNCTION trap.never(bigint, int) RETURNS boolean LANGUAGE sql RETURN false;
        CREATE OPERATOR trap.= (LEFTARG = bigint, RIGHTARG = int, FUNCTION = trap.never);
        CREATE FUNCTION trap.unnest(smallint[]) RETURNS smallint LANGUAGE sql RETURN 7;
        CREATE DOMAIN trap.text AS int;
        SET search_path = trap, pg_catalog, public; SET work_mem = '64kB'; SET enable_seqscan = off;
        SET cursor_tuple_fraction = 0; SET freshet.large_rows = 'on'; SET array_nulls = off""")
    fill(Streams(direct), 5000)
    assert chunks(copied) == (5000 - HEAD) // CHUNK
    assert copied.refresh("copied") == "differential"


def test_a_writers_memory_does_not_grow_with_its_statement(copied, admin):
    admin.execute("""
        CREATE FUNCTION weigh() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            ASSERT (SELECT sum(total_bytes) FROM pg_backend_memory_contexts) < 10e6;
            RETURN NULL;
        END $$;
        CREATE TRIGGER weigh AFTER INSERT ON freshet_app."orders#chunks" EXECUTE FUNCTION weigh();
        ALTER FUNCTION weigh SECURITY DEFINER; SET work_mem = '1MB'""")
    admin.execute("INSERT INTO orders SELECT n, 1, n, repeat('x', 500)"
                  " FROM generate_series(10, 50000) n")
    assert chunks(copied) == 199


def test_a_publication_of_all_tables_lets_chunks_be_trimmed(copied, admin):
    admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    fill(copied, 6000)
    assert copied.refresh("copied") == "differential"
    wait_until(lambda: copied.logged("orders") == 0)


def test_a_rename_loses_nothing(copied):
    fill(copied, 1000)
    copied.run("ALTER TABLE orders RENAME note TO remark")
    copied.run("UPDATE orders SET remark = 'new'")
    query = "SELECT id, amount, remark AS note FROM orders"
    copied.refresh("copied", query)
    copied.run("UPDATE orders SET remark = 'newer'")
    assert chunks(copied) and copied.refresh("copied", query) == "differential"


def test_columns_come_and_go_while_chunks_wait(shop):
    shop.run("ALTER TABLE orders ADD tags int[] DEFAULT '{1}'")
    shop.create(options=DIFFERENTIAL)
    fill(shop, 1000)
    for column in ("note", "tags", "id"):
        shop.create("extra", f"SELECT {column} FROM orders", DIFFERENTIAL)
        shop.run("UPDATE orders SET amount = amount + 1, note = note || '.', tags = tags || 2")
        assert shop.refresh("extra") == "differential"
        shop.run("DROP STREAM TABLE extra")
        shop.run("UPDATE orders SET amount = amount + 1")
    assert shop.refresh() == "differential"


def test_a_reader_that_waited_for_a_new_column_reads_on(shop, direct, admin):
    shop.create(options=DIFFERENTIAL)
    fill(shop, 1000)
    reader = direct.info.backend_pid
    pending = ('SELECT count(*) FROM freshet.progress,'
               ' freshet_app."orders#read"(snapshot, own_xid, own_step, NULL)'
               " WHERE prefix = 'revenue'")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with shop.connection.transaction():
            shop.create("notes", "SELECT note FROM orders")
            reading = pool.submit(Streams(direct).value, pending)
            wait_until(lambda: admin.execute(
                "SELECT 1 FROM pg_locks WHERE NOT granted AND pid = %s", [reader]).fetchone())
        assert reading.result() == 1000
    assert shop.refresh() == "differential"


def test_dropping_a_type_that_a_log_still_has_breaks_nothing(shop):
    shop.run("CREATE TYPE pair AS (a int, b int); ALTER TABLE orders ADD pair pair")
    shop.create(options=DIFFERENTIAL)
    shop.create("pairs", "SELECT pair FROM orders")
    shop.run("DROP STREAM TABLE pairs")
    fill(shop, 1000)
    shop.run("DROP TYPE pair CASCADE")
    shop.run("UPDATE orders SET amount = 1")
    shop.run("TABLE freshet.sources")
    shop.refresh()
    shop.run("UPDATE orders SET amount = 2")
    assert shop.refresh() == "differential"


def test_a_transaction_sees_its_own_chunks_once(copied, direct):
    own = Streams(direct)
    own.queries = copied.queries
    with direct.transaction():
        for first in (1000, 2000):
            fill(own, 800, first)
            assert own.value("SELECT freshet.refresh('copied')") == "differential"
            assert own.is_current("copied")
        own.run("SAVEPOINT before; DELETE FROM orders; ROLLBACK TO before")
        fill(own, 800, 3000)
    assert copied.refresh("copied") == "differential"


def test_an_immediate_table_and_its_reader_take_chunks(shop):
    shop.create("at_once", "SELECT id, note FROM orders", "refresh_mode = immediate")
    shop.create("above", "SELECT note FROM at_once", DIFFERENTIAL)
    with shop.connection.transaction():
        fill(shop, 900)
        assert shop.is_current("at_once") and chunks(shop, "at_once")
        shop.run("UPDATE orders SET note = 'same'")
        assert shop.is_current("at_once")
    assert shop.refresh("above") == "differential"


def test_a_refresh_for_another_role_packs_its_own_changes(copied, admin):
    copied.create("above", "SELECT note FROM copied", DIFFERENTIAL)
    fill(copied, 900)
    admin.execute("SELECT freshet.refresh('copied')")
    assert copied.about("last_action", "copied") == "differential" and chunks(copied, "copied")
    assert copied.refresh("above") == "differential"


def test_chunks_that_came_with_a_restore_are_dropped(copied, proxy, postgres, database,
                                                     make_database, start_proxy, tmp_path):
    fill(copied, 1000)
    postgres.tool("pg_dump", "-Fc", "-f", tmp_path / "dump", database.dsn("service"))
    target = make_database()
    postgres.tool("pg_restore", "--exit-on-error", "-d", target.dsn("service"), tmp_path / "dump")
    own = Streams(start_proxy(database=target).connect())
    own.queries = copied.queries
    own.refresh("copied")
    assert own.refresh("copied") == "none"
    wait_until(lambda: not chunks(own))
    own.run("UPDATE orders SET amount = 1")
    assert chunks(own) and own.refresh("copied") == "differential"
