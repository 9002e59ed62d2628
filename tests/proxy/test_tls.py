"""TLS on both legs. Clients use sslmode=require or stricter, since prefer hides failures."""

import os
import re
import shutil
import signal
import ssl

import psycopg
import pytest

from harness import run_program
from harness.certificates import Authority, Identity
from harness.wire import (GSS_REQUEST, SYNC, TLS_REQUEST, Wire, bind, brief, cancel_request,
                          execute, message, parse, query, startup)


def server_leg(connection):
    """The version of TLS between the proxy and the server, or None."""
    return connection.execute(
        "SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()").fetchone()[0]


@pytest.mark.parametrize("sslmode, role, encrypted", [
    ("disable", "app", False), ("allow", "app", False), ("allow", "hostssl", True),
    ("prefer", "app", True), ("prefer", "hostnossl", False), ("require", "app", True),
    ("verify-ca", "app", True), ("verify-full", "app", True)])
def test_upstream_sslmode(start_secure, authority, sslmode, role, encrypted):
    proxy = start_secure(sslmode=sslmode, sslrootcert=authority.root)
    connection = proxy.connect(role, sslmode="verify-full", sslrootcert=authority.root)
    assert bool(server_leg(connection)) == encrypted


@pytest.mark.parametrize("sslmode, role", [("disable", "hostssl"), ("require", "hostnossl")])
def test_strict_sslmode_does_not_try_the_other_way(start_secure, sslmode, role):
    with pytest.raises(psycopg.OperationalError, match="pg_hba.conf rejects"):
        start_secure(sslmode=sslmode).connect(role, sslmode="require")


def test_required_tls_is_not_given_up_for_a_server_without_it(start_proxy, database):
    proxy = start_proxy("--upstream", database.dsn("service", sslmode="require"))
    with pytest.raises(psycopg.OperationalError, match="does not offer TLS"):
        proxy.connect()


@pytest.mark.parametrize("sslmode", ["require", "verify-ca", "verify-full"])
def test_server_of_another_authority_is_refused(start_secure, authority, sslmode):
    proxy = start_secure(sslmode=sslmode, sslrootcert=Authority(authority.directory, "other").root)
    with pytest.raises(psycopg.OperationalError, match="TLS failed: .*certificate"):
        proxy.connect(sslmode="require")


def test_only_verify_full_checks_the_name(start_secure, authority):
    def connect(sslmode, host):
        proxy = start_secure(sslmode=sslmode, host=host, hostaddr="127.0.0.1",
                             sslrootcert=authority.root)
        return proxy.connect(sslmode="require")

    assert server_leg(connect("verify-ca", "elsewhere.invalid"))
    assert server_leg(connect("verify-full", "localhost"))
    with pytest.raises(psycopg.OperationalError, match='not for "elsewhere.invalid"'):
        connect("verify-full", "elsewhere.invalid")


def test_upstream_tls_version_limit(start_secure):
    proxy = start_secure(ssl_max_protocol_version="TLSv1.2")
    assert server_leg(proxy.connect(sslmode="require")) == "TLSv1.2"


@pytest.mark.parametrize("answer", [b"S" + message("Z", b"I"), message("E", b"Mplanted\0\0")])
def test_server_text_before_tls_is_not_believed(start_proxy, mock, answer):
    client, server = mock.begin(start_proxy(*mock.flags("sslmode=require")).port)
    assert server.take(8) == TLS_REQUEST
    server.send(answer)
    (reply,) = client.until_closed()
    assert reply.fields["M"].endswith("invalid answer to the request for TLS")


def test_client_text_before_tls_is_refused(start_secure):
    with Wire.open(start_secure().port) as wire:
        wire.send(TLS_REQUEST, startup(user="app"))
        assert brief(wire.until_closed()) == "E:08P01"


def test_gss_encryption_is_declined_and_tls_may_follow(start_secure, secure):
    with Wire.open(start_secure().port) as wire:
        wire.send(GSS_REQUEST)
        assert wire.take(1) == b"N"
        wire.request_tls()
        assert wire.log_in(secure.name)[-1].brief() == "Z:I"


def test_encryption_is_negotiated_only_once(start_secure):
    with Wire.open(start_secure().port) as wire:
        wire.request_tls()
        wire.send(TLS_REQUEST)
        assert brief(wire.until_closed()) == "E:08P01"


def test_direct_tls(start_secure, secure):
    with Wire.open(start_secure().port) as wire:
        assert wire.start_tls(["postgresql"]).selected_alpn_protocol() == "postgresql"
        wire.log_in(secure.name)
        assert wire.value("SELECT current_user") == b"app"


def test_direct_tls_from_psql(start_secure, postgres):
    if postgres.version < 17:
        pytest.skip("psql has direct TLS from release 17")
    dsn = start_secure().dsn(sslmode="require") + " sslnegotiation=direct"
    assert postgres.tool("psql", "-XAtc", "SELECT current_user", dsn) == "app\n"


def test_direct_tls_needs_alpn(start_secure):
    proxy = start_secure()
    with Wire.open(proxy.port) as wire:
        wire.start_tls()
        assert wire.until_closed() == []
    proxy.wait_for_log("without ALPN")
    with Wire.open(proxy.port) as wire, pytest.raises(ssl.SSLError, match="no application proto"):
        wire.start_tls(["h2"])


def test_without_a_certificate_tls_is_declined(proxy):
    with pytest.raises(psycopg.OperationalError, match="server does not support SSL"):
        proxy.connect(sslmode="require")


def test_large_messages_and_a_final_error_cross_both_legs(start_secure, secure):
    with Wire.open(start_secure().port) as wire:
        wire.request_tls()
        wire.log_in(secure.name)
        for size in (16383, 16384, 65536, 3_000_000):
            value = os.urandom(size).hex()[:size].encode()
            replies = wire.ask(parse("SELECT $1::text"), bind(values=[value]), execute(), SYNC)
            assert replies[2].cells == [value]
        wire.send(query("SELECT pg_terminate_backend(pg_backend_pid())"))
        assert wire.until_closed()[-1].brief() == "E:57P01"


def test_cancel_inside_tls(start_secure, secure):
    proxy = start_secure()
    with Wire.open(proxy.port) as wire, Wire.open(proxy.port) as canceller:
        wire.request_tls()
        wire.log_in(secure.name)
        wire.send(query("DO $$BEGIN RAISE NOTICE 'asleep'; PERFORM pg_sleep(60); END$$"))
        wire.until("N")
        canceller.request_tls()
        canceller.send(cancel_request(wire.key))
        assert brief(wire.until()) == "E:57014 Z:I"


def test_sighup_reloads_certificates_and_keeps_them_if_the_new_are_bad(
        start_secure, authority, proxy_identity, tmp_path):
    def shown():
        with Wire.open(proxy.port) as wire:
            return ssl.DER_cert_to_PEM_cert(wire.request_tls().getpeercert(binary_form=True))

    files = Identity(*(shutil.copy(path, tmp_path) for path in proxy_identity))
    proxy = start_secure(identity=files)
    earlier = proxy.connect(sslmode="require")
    renewed = authority.issue("renewed")

    shutil.copy(renewed.certificate, files.certificate)
    os.kill(proxy.pid, signal.SIGHUP)
    proxy.wait_for_log("kept the old certificates")
    assert shown() == proxy_identity.certificate.read_text()

    shutil.copy(renewed.key, files.key)
    os.kill(proxy.pid, signal.SIGHUP)
    proxy.wait_for_log("reloaded the certificates")
    assert shown() == renewed.certificate.read_text()
    assert server_leg(earlier)


def test_sighup_reloads_the_root_certificate(start_secure, authority, tmp_path):
    root = shutil.copy(Authority(authority.directory, "other").root, tmp_path)
    proxy = start_secure(sslmode="verify-full", sslrootcert=root)
    shutil.copy(authority.root, root)
    os.kill(proxy.pid, signal.SIGHUP)
    proxy.wait_for_log("reloaded the certificates")
    assert server_leg(proxy.connect(sslmode="require"))


def test_unusable_files_are_named_at_start(database, proxy_identity, server_identity, tmp_path):
    for flags, cause in [
        (["--tls-cert", "missing.crt", "--tls-key", proxy_identity.key],
         '--tls-cert: could not load certificate "missing.crt": No such file'),
        (["--tls-cert", proxy_identity.certificate, "--tls-key", server_identity.key],
         "--tls-key: could not load private key .*mismatch"),
        (["--upstream", database.dsn(sslmode="verify-full")], "needs a root certificate"),
    ]:
        result = run_program("--upstream", database.dsn(), *flags, env={"HOME": str(tmp_path)})
        assert result.returncode == 2 and re.search(cause, result.stderr), result.stderr
