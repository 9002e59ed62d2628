"""freshet status."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import termios

from harness import run_program, wait_until


def table_of(output):
    return [[cell.rstrip() for cell in line[1:].split("| ")]
            for line in output.splitlines() if "|" in line][1:]


def test_database_with_no_catalog_is_left_so(freshet, direct):
    assert "There are no stream tables." in freshet("status").stdout
    assert direct.execute("SELECT to_regnamespace('freshet')").fetchone() == (None,)


def test_diamond_is_a_tree(freshet, shop):
    shop.create("base", "SELECT id, customer FROM orders")
    shop.create("east", "SELECT id FROM base", "schedule = '1h'")
    shop.create("west", "SELECT id FROM base")
    shop.create("joined", "SELECT id FROM east JOIN west USING (id)")
    shop.run("CREATE STREAM TABLE \"a\x1bz\" WITH (schedule = manual) AS SELECT random()"
             " WITH NO DATA")
    rows = table_of(freshet("status").stdout)
    assert [row[:4] for row in rows] == [
        ['public."a\\x1Bz"', "active", "full", "manual"],
        ["public.base", "active", "differential", "manual"],
        ["├─ public.east", "active", "differential", "1h"],
        ["│  └─ public.joined", "active", "differential", "manual"],
        ["└─ public.west", "active", "differential", "manual"],
        ["   └─ public.joined (see above)", "", "", ""]]
    assert rows[0][4] == "not filled" and re.fullmatch(r" *[\d.]+ m?s", rows[1][4])


def test_problems_come_with_their_remedies(freshet, shop):
    shop.create()
    shop.run("ALTER STREAM TABLE revenue SUSPEND")
    output = freshet("status", role="app").stdout
    assert table_of(output)[0][:2] == ["public.revenue", "suspended"]
    assert re.search(r"WARNING:  public.revenue: .*suspended.*\nHINT:  .*RESUME", output)


def test_failure_is_quoted_only_to_the_owner(freshet, shop):
    shop.create("shares", "SELECT 1 / id AS share FROM orders", "")
    shop.run("INSERT INTO orders VALUES (0, 1, 1)")
    wait_until(lambda: shop.about("status", "shares") == "failing", what="the failure")
    assert "shares: Its refresh fails: division by zero" in freshet("status", role="app").stdout
    theirs = freshet("status").stdout
    assert "SQLSTATE 22012" in theirs and "As role app" in theirs and "division" not in theirs


def test_missing_proxy_is_a_problem(freshet, shop, proxy):
    shop.create(options="")
    wait_until(lambda: "No proxy" not in freshet("status").stdout, what="the scheduler")
    proxy.stop()
    wait_until(lambda: "No proxy is connected" in freshet("status").stdout, what="the warning")
    freshet("sql", "ALTER STREAM TABLE revenue SET (schedule = manual)")
    assert "No proxy" not in freshet("status").stdout


def test_first_fill_shows_its_progress(freshet, shop, direct):
    shop.run("CREATE FUNCTION held(int) RETURNS int IMMUTABLE LANGUAGE plpgsql"
             " AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN $1; END'")
    direct.execute("SELECT pg_advisory_lock(7)")
    shop.run("CREATE STREAM TABLE slow AS SELECT held(id) FROM orders WITH NO DATA")
    wait_until(lambda: table_of(freshet("status").stdout)[0][5], what="progress")


def test_catalog_of_a_stranger_is_not_run(freshet, database, direct):
    freshet("install", role="app")
    refusal = freshet("status", role="postgres", status=1).stderr
    assert "neither the service role" in refusal and "--service-upstream" in refusal
    assert run_program("status", "--upstream", database.dsn("postgres"),
                       "--service-upstream", database.dsn("app")).returncode == 0


def test_watch_appends_to_a_file_and_outlasts_a_restart(background, freshet, postgres, database):
    command = background("status", "--watch")
    command.wait_for("There are no stream tables.")
    postgres.stop()
    command.wait_for("ERROR:")
    postgres.start()
    freshet("install")
    freshet("sql", "CREATE STREAM TABLE one AS SELECT 1", "--service-upstream",
            database.dsn("service"), role="app")
    command.wait_for("public.one")
    assert command.end(signal.SIGINT) == 0 and "\x1b" not in command.output()


def test_watch_redraws_what_fits_a_terminal(background, shop):
    for number in range(4):
        shop.create(f"copy_{number}", "TABLE orders")
    screen, terminal = pty.openpty()
    with open(screen, "rb"), open(terminal, "wb"):
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 8, 100, 0, 0))
        command = background("--watch", "status", stdout=terminal)
        drawn = b""
        while drawn.count(b"\x1b[H\x1b[J") < 2:
            assert select.select([screen], [], [], 20)[0], drawn
            drawn += os.read(screen, 4096)
        assert command.end(signal.SIGTERM) == 0
    frame = drawn.split(b"\x1b[H\x1b[J")[1].decode()
    assert frame.count("\n") == 7 and "copy_1" in frame and "do not fit: 2" in frame
