"""--metrics: /metrics, /ready and /ready/scheduler."""

import contextlib
import http.client
import os
import re
import resource
import select
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ROOT, reserve_port, run_program, wait_until
from harness.mock import cpu_seconds


class Endpoint:
    def __init__(self):
        self.port = reserve_port()
        self.flags = ("--metrics", f"127.0.0.1:{self.port}")

    def get(self, path, method="GET"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)
        try:
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def open(self, sent=b""):
        opened = socket.create_connection(("127.0.0.1", self.port), timeout=8)
        opened.sendall(sent)
        return opened

    def samples(self):
        status, text = self.get("/metrics")
        assert status == 200
        return {name: float(value)
                for name, value in re.findall(r"^freshet_(.*) (\S+)$", text, re.M)}

    def wait_for(self, name, condition):
        wait_until(lambda: condition(self.samples().get(name, float("nan"))), what=name)


@pytest.fixture
def endpoint():
    return Endpoint()


@pytest.fixture
def service():
    return "service"


@pytest.fixture
def proxy(start_proxy, endpoint, database, service):
    return start_proxy(*endpoint.flags, "--upstream", database.dsn(service))


def test_promtool_accepts_every_metric_and_none_quotes_a_row(endpoint, shop, database):
    shop.create('"odd ""na\\me""\né"', "SELECT note::int FROM orders", "")
    shop.create(options="capture = proxy")
    shop.run("UPDATE orders SET note = 'private'")
    endpoint.wait_for(f'health_problems{{database="{database.name}",severity="error"}}',
                      lambda count: count == 1)
    text = endpoint.get("/metrics")[1]
    promtool = subprocess.check_output([ROOT / "scripts/packages/promtool"], text=True, timeout=100)
    checked = subprocess.run([promtool.strip(), "check", "metrics"], input=text, text=True,
                             capture_output=True, timeout=60)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    assert r'stream_table="public.\"odd \"\"na\\me\"\"\né\"",status="failing"} 1' in text
    assert "private" not in text
    series = [line.rsplit(" ", 1)[0] for line in text.splitlines()]
    assert len(series) == len(set(series))
    manual = (ROOT / "docs" / "metrics.md").read_text()
    assert (set(re.findall(r"^# TYPE freshet_(\w+)", text, re.M))
            == set(re.findall(r"^\| `(\w+)` \|", manual, re.M)))


@pytest.mark.parametrize("service", ["app"])
def test_figures_follow_the_tables_and_the_clients(endpoint, shop, proxy, database):
    table = f'{{database="{database.name}",stream_table="public.revenue"}}'
    source = f'{{database="{database.name}",source="public.orders",owner="app",capture="trigger"}}'
    shop.create()
    proxy.connect()
    shop.run("INSERT INTO orders VALUES (4, 1, 1), (5, 1, 1)")
    endpoint.wait_for(f"source_pending_changes{source}", lambda count: count == 2)
    before = endpoint.samples()
    assert before["client_connections"] == before["client_connections_accepted_total"] == 2
    assert before[f"source_log_size_bytes{source}"] > 0
    assert 0 < before[f"stream_table_last_refresh_duration_seconds{table}"] < 30
    assert 0 < before[f"stream_table_staleness_seconds{table}"] < 60
    shop.refresh()
    endpoint.wait_for(f"source_pending_changes{source}", lambda count: count == 0)
    refreshes = f"stream_table_refreshes_total{table}"
    assert endpoint.samples()[refreshes] == before[refreshes] + 1


def test_each_database_with_stream_tables_is_shown(endpoint, database, make_database, start_proxy):
    other, empty = make_database(), make_database()
    served = f"{database.name},{other.name},{empty.name}"
    proxy = start_proxy(*endpoint.flags, "--databases", served)
    for name in (database.name, other.name):
        proxy.connect(dbname=name).execute("CREATE STREAM TABLE one AS SELECT 1")
        endpoint.wait_for(f'database_up{{database="{name}"}}', lambda up: up == 1)
    assert f'"{empty.name}"' not in endpoint.get("/metrics")[1]


def test_catalog_that_cannot_be_read_is_reported(endpoint, shop, admin, database):
    shop.create()
    up = f'database_up{{database="{database.name}"}}'
    endpoint.wait_for(up, lambda value: value == 1)
    with admin.transaction():
        admin.execute("LOCK freshet.programs")
        endpoint.wait_for(up, lambda value: value == 0)
        assert endpoint.get("/ready")[0] == 200


def test_readiness_follows_the_server(endpoint, proxy, postgres):
    assert endpoint.get("/ready") == (200, "ready\n")
    postgres.stop()
    wait_until(lambda: endpoint.get("/ready")[0] == 503)
    assert endpoint.samples()["server_up"] == 0
    postgres.start()
    wait_until(lambda: endpoint.get("/ready")[0] == 200)


def test_scheduler_that_cannot_work_leaves_the_proxy_ready(endpoint, shop, postgres, database):
    shop.create(options="")
    assert endpoint.get("/ready/scheduler") == (200, "ready\n")
    assert endpoint.samples()["scheduler_up"] == 1
    with postgres.connect() as admin:
        admin.execute(f"REVOKE CONNECT ON DATABASE {database.name} FROM PUBLIC")
        admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                      " WHERE usename = 'service'")
        wait_until(lambda: endpoint.get("/ready/scheduler")[0] == 503)
        assert re.search("cannot|could not", endpoint.get("/ready/scheduler")[1])
        assert endpoint.samples()["scheduler_up"] == 0 and endpoint.get("/ready")[0] == 200
        admin.execute(f"GRANT CONNECT ON DATABASE {database.name} TO PUBLIC")
    wait_until(lambda: endpoint.get("/ready/scheduler")[0] == 200)


def test_sleeping_server_is_not_woken(endpoint, start_proxy, start_postgres):
    server = start_postgres()
    start_proxy(*endpoint.flags, "--idle-disconnect", 1, database=server.create_database())
    endpoint.wait_for("scheduler_idle", lambda idle: idle == 1)
    server.stop()
    with socket.create_server(("127.0.0.1", server.port)) as stand_in:
        time.sleep(1.1)  # until the last answer is too old to reuse
        assert endpoint.get("/ready")[0] == endpoint.get("/ready/scheduler")[0] == 200
        assert endpoint.samples()["server_up"] == 1
        assert not select.select([stand_in], [], [], 0)[0]


def test_silent_server_costs_a_bounded_time(endpoint, shop, postgres):
    shop.create()
    postgres.process.send_signal(signal.SIGSTOP)
    try:
        start = time.monotonic()
        assert endpoint.samples()["server_up"] == 0 and endpoint.get("/ready")[0] == 503
        assert time.monotonic() - start < 6
    finally:
        postgres.process.send_signal(signal.SIGCONT)


def test_scraping_cannot_hammer_the_server(endpoint, shop, admin, database):
    shop.create()
    endpoint.wait_for(f'database_up{{database="{database.name}"}}', lambda up: up == 1)
    sessions = "SELECT sessions FROM pg_stat_database WHERE datname = current_database()"
    time.sleep(1.1)
    before, start = admin.execute(sessions).fetchone()[0], time.monotonic()
    with ThreadPoolExecutor(8) as pool:
        assert {status for status, _ in pool.map(endpoint.get, ["/metrics"] * 200)} == {200}
    allowed = 2 * (time.monotonic() - start + 1) + 4
    time.sleep(1.1)
    assert admin.execute(sessions).fetchone()[0] - before <= allowed


def test_no_request_is_lost_in_a_takeover(endpoint, proxy, start_proxy):
    done = threading.Event()

    def scrape():
        limits = []
        while not done.wait(0.002):
            limits.append(endpoint.samples()["workers_limit"])
        return limits

    with ThreadPoolExecutor() as pool:
        limits = pool.submit(scrape)
        try:
            time.sleep(0.2)
            successor = start_proxy(*endpoint.flags, "--takeover", "--workers", 7, port=proxy.port)
            proxy.wait()
            start_proxy(*endpoint.flags, "--takeover", "--workers", 9, port=proxy.port)
            successor.wait()
            time.sleep(0.2)
        finally:
            done.set()
    assert (limits.result()[0], limits.result()[-1]) == (4, 9)


def test_other_requests_are_refused_and_hold_up_nothing(endpoint, proxy):
    with socket.create_connection(("127.0.0.1", endpoint.port)) as slow, \
            socket.create_connection(("127.0.0.1", endpoint.port), timeout=10) as wrong:
        slow.sendall(b"GET /met")
        wrong.sendall(b"GET / HTTP/9\r\n\r\n")
        assert not wrong.recv(100).startswith(b"HTTP/1.1 200")
        assert endpoint.get("/")[0] == 404 and endpoint.get("/metrics", "POST")[0] == 405
        assert endpoint.get("/ready?full", "HEAD") == (200, "")


def reply_of(opened):
    """All that comes until the connection is closed."""
    with opened, contextlib.suppress(ConnectionResetError):
        return opened.makefile("rb").read()
    return b""


def test_requests_are_bounded_in_size(endpoint, proxy):
    chunked = b"GET /ready HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
    for request in [b"GET /" + b"x" * 9000, b"GET /ready HTTP/1.1\r\n" + b"a: b\r\n" * 3000,
                    b"GET /ready HTTP/1.1\r\nContent-Length: 9000\r\n\r\n", chunked + b"0" * 40000]:
        assert not reply_of(endpoint.open(request)).startswith(b"HTTP/1.1 200")
    assert reply_of(endpoint.open(b"HEAD /ready HTTP/1.1\r\n\r\n")).endswith(b"\r\n\r\n")


def test_client_that_closes_its_side_is_answered_once(endpoint, proxy):
    opened = endpoint.open(b"GET /ready HTTP/1.1\r\n\r\n" * 2)
    opened.shutdown(socket.SHUT_WR)
    assert reply_of(opened).count(b"ready\n") == 1


def test_silent_clients_make_room(endpoint, proxy):
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(endpoint.open(b"GET /")) for _ in range(150)]
        assert endpoint.get("/ready") == (200, "ready\n")
        assert reply_of(silent[0]) == b""


@pytest.fixture
def hung_scrape(endpoint, shop, admin, postgres):
    """A scrape whose backend is frozen."""
    shop.create()
    scrapers = ("SELECT pid FROM pg_stat_activity"
                " WHERE wait_event_type = 'Lock' AND query LIKE '%stream_table_info%'")
    with contextlib.ExitStack() as stack, postgres.connect() as monitor:
        with admin.transaction():
            admin.execute("LOCK freshet.logs")

            def waiting():
                stack.enter_context(endpoint.open(b"GET /metrics HTTP/1.1\r\n\r\n"))
                time.sleep(0.1)
                return monitor.execute(scrapers).fetchone()
            (pid,) = wait_until(waiting)
            os.kill(pid, signal.SIGSTOP)
            stack.callback(os.kill, pid, signal.SIGCONT)
        yield


def test_hung_scrape_holds_up_no_check_and_no_exit(endpoint, proxy, hung_scrape):
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(endpoint.open(b"GET /metrics HTTP/1.1\r\n\r\n"))
        assert endpoint.get("/ready")[0] == endpoint.get("/ready/scheduler")[0] == 200
        proxy.stop()


def test_hung_scrape_is_given_up(endpoint, database, hung_scrape):
    endpoint.wait_for(f'database_up{{database="{database.name}"}}', lambda up: up == 0)


def test_lack_of_descriptors_is_waited_out(endpoint, proxy):
    limits = resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE, (7, limits[1]))  # only its listeners fit
    opened, before = endpoint.open(b"GET /ready/scheduler HTTP/1.1\r\n\r\n"), cpu_seconds(proxy.pid)
    wait_until(lambda: proxy.log().count("could not accept a request for metrics") >= 2)
    assert cpu_seconds(proxy.pid) - before < 0.5
    resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE, limits)
    assert reply_of(opened).startswith(b"HTTP/1.1 ")


def test_unix_socket(start_proxy, tmp_path_factory):
    directory = tmp_path_factory.mktemp("http")
    start_proxy("--metrics", f"{directory}:9432")
    opened = socket.socket(socket.AF_UNIX)
    opened.connect(str(directory / ".s.PGSQL.9432"))
    opened.sendall(b"GET /ready HTTP/1.0\r\n\r\n")
    assert reply_of(opened).endswith(b"\r\n\r\nready\n")


def test_address_that_cannot_be_used_is_named(endpoint, proxy, database):
    for address, cause in [("9432", "HOST:PORT"), (endpoint.flags[1], "already in use")]:
        result = run_program("--upstream", database.dsn("service"), "--metrics", address,
                             "--listen", f"127.0.0.1:{reserve_port()}")
        assert result.returncode == (1 if "in use" in cause else 2)
        assert re.search(f"--metrics: .*{cause}", result.stderr)
