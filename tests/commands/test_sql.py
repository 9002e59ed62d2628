"""freshet sql, and how every subcommand takes its settings."""

import signal

import pytest

from harness import PASSWORD, reserve_port, run_program, wait_until

TOTALS = ("CREATE STREAM TABLE totals WITH (schedule = 'manual') AS"
          " SELECT k, sum(v) FROM t GROUP BY k")


@pytest.fixture
def source(direct):
    direct.execute("CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 5)")
    return direct


def test_help_lists_the_subcommands():
    shown = run_program("--help").stdout
    for form in ("status [--watch]", "sql STATEMENT", "advise", "install [--print]", "uninstall"):
        assert f"\n  {form}\n" in shown


def test_statements_run_with_no_proxy(freshet, source):
    assert freshet("sql", TOTALS, role="app").stdout == "CREATE STREAM TABLE\n"
    source.execute("INSERT INTO t VALUES (2, 7)")
    result = freshet("sql", "-- by hand\nrefresh stream table totals;", role="app")
    assert result.stdout == "REFRESH STREAM TABLE\n"
    assert source.execute("TABLE totals ORDER BY k").fetchall() == [(1, 5), (2, 7)]


@pytest.mark.parametrize("statement", [
    "VERIFY STREAM TABLE totals",
    "EXPLAIN STREAM TABLE totals",
    "ALTER STREAM TABLE totals SET (schedule = 'manual')",
    "DROP STREAM TABLE IF EXISTS absent",
    "DROP STREAM TABLE absent",
    "CREATE STREAM TABLE é AS\n  SELECT 'é', nothing FROM t",
    "SELECT 1; REFRESH STREAM TABLE totals QUICKLY",
    "SELECT 12345 AS n, E'a\\nlonger\\tline' AS \"two\nlines\", NULL, '日本語' AS wide, 2.5 AS x"
    " UNION ALL SELECT 1, E'\\r\\x01', 'z', E'é\\n', NULL",
    "SELECT k FROM t WHERE false",
    "SELECT FROM t",
    "UPDATE t SET v = v RETURNING k",
    "COPY t TO STDOUT",
    "DO 'BEGIN RAISE WARNING ''careful'' USING HINT = ''really''; END'",
])
def test_output_is_that_of_psql(proxy, conn, database, psql, source, statement):
    conn.execute(TOTALS)
    ours = run_program("sql", statement, "--upstream", database.dsn(),
                       "--service-upstream", database.dsn("service"))
    theirs = psql(proxy.dsn(), "-c", statement, status=ours.returncode)
    assert ours.stdout + ours.stderr
    assert ours.stderr == theirs.stderr
    assert ours.stdout == theirs.stdout or ours.returncode


def test_role_keeps_its_own_settings(freshet, database, admin, direct):
    direct.execute("CREATE SCHEMA sales; CREATE TABLE sales.t AS SELECT 1 AS k, 2 AS v")
    admin.execute(f"ALTER ROLE app IN DATABASE {database.name} SET search_path = sales;"
                  f"ALTER ROLE app IN DATABASE {database.name} SET TimeZone = 'Asia/Tokyo'")
    freshet("sql", "CREATE STREAM TABLE zoned AS SELECT to_timestamp(k)::text FROM t", role="app")
    assert direct.execute("TABLE sales.zoned").fetchall() == [("1970-01-01 09:00:01+09",)]


def test_several_statements_stop_at_the_first_error(freshet, source):
    result = freshet("sql", f"BEGIN; {TOTALS}; ROLLBACK; INSERT INTO t VALUES (2, 0);"
                     " REFRESH STREAM TABLE totals; DELETE FROM t", role="app", status=1)
    assert result.stdout == "BEGIN\nCREATE STREAM TABLE\nROLLBACK\nINSERT 0 1\n"
    assert 'ERROR:  stream table "totals" does not exist' in result.stderr
    assert source.execute("SELECT count(*) FROM t").fetchone() == (2,)


def test_copy_from_stdin_fails_without_waiting(freshet, source):
    assert "no data to send" in freshet("sql", "COPY t FROM STDIN", role="app", status=1).stderr


def test_interrupt_cancels_the_statement(background, source):
    command = background("sql", "CREATE STREAM TABLE slow AS SELECT pg_sleep(50)::text", role="app")
    sleeping = ("SELECT count(*) FROM pg_stat_activity"
                " WHERE wait_event = 'PgSleep' AND datname = current_database()")
    wait_until(lambda: source.execute(sleeping).fetchone()[0])
    assert command.end(signal.SIGINT) == 1
    assert "ERROR:  canceling statement due to user request" in command.output()
    assert source.execute(f"SELECT ({sleeping}), to_regclass('slow')").fetchone() == (0, None)


def test_subscription_is_written_as_it_happens(freshet, background, source):
    freshet("sql", TOTALS, role="app")
    command = background("sql", "SUBSCRIBE totals WITH (snapshot = true)", role="app")
    command.wait_for("\t1\t1\t5\n")
    source.execute("UPDATE t SET v = 6")
    freshet("sql", "SELECT freshet.refresh('totals')", role="app")
    command.wait_for("\t-1\t1\t5\n")
    command.wait_for("\t1\t1\t6\n")
    assert command.end(signal.SIGINT) == 1


def test_settings_come_from_flags_the_file_or_variables(database, postgres, tmp_path):
    (tmp_path / "freshet.ini").write_text(f"upstream = {database.dsn()}\n")
    statement = "SELECT current_database()"
    for arguments, env in [
        (["--upstream", database.dsn(), "sql", statement], {}),
        (["sql", "--config", tmp_path / "freshet.ini", statement], {}),
        (["sql", statement], {"FRESHET_UPSTREAM": database.dsn()}),
        (["sql", statement], {"PGHOST": "127.0.0.1", "PGPORT": str(postgres.port), "PGUSER": "app",
                              "PGPASSWORD": PASSWORD, "PGDATABASE": database.name}),
    ]:
        assert f" {database.name}\n" in run_program(*arguments, env=env).stdout


def test_default_options_apply(freshet, source):
    freshet("sql", "CREATE STREAM TABLE copied AS TABLE t", "--schedule", "5m", role="app")
    assert source.execute("SELECT schedule FROM freshet.stream_tables").fetchall() == [("5m",)]


@pytest.mark.parametrize("arguments", [["status"], ["sql", "SELECT"], ["advise"], ["install"],
                                       ["uninstall"]])
def test_no_connection_is_status_2(arguments):
    result = run_program(*arguments, "--upstream", f"host=127.0.0.1 port={reserve_port()}")
    assert (result.returncode, result.stdout) == (2, "") and "refused" in result.stderr
