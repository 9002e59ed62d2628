"""The server decides who gets in, and nobody gets in more easily through the proxy."""

import psycopg
import pytest

from harness import PASSWORD, reserve_port
from harness.mock import AUTHENTICATION_OK, READY
from harness.wire import Wire, authentication, brief, message, query, startup


def user(connection):
    return connection.execute("SELECT session_user").fetchone()[0]


@pytest.mark.parametrize("server_leg", ["disable", "require"])
@pytest.mark.parametrize("client_leg", ["disable", "require"])
def test_each_method_on_each_pair_of_legs(start_secure, client_leg, server_leg):
    proxy = start_secure(sslmode=server_leg)
    for role, password in [("app", PASSWORD), ("md5", "md5-secret"), ("password", PASSWORD)]:
        assert user(proxy.connect(role, sslmode=client_leg, password=password)) == role
        with pytest.raises(psycopg.OperationalError,
                           match=f'password authentication failed for user "{role}"'):
            proxy.connect(role, sslmode=client_leg, password="wrong-secret")
    assert "secret" not in proxy.log()


def test_server_errors_reach_the_client(proxy):
    with pytest.raises(psycopg.OperationalError, match='database "nowhere" does not exist'):
        proxy.connect(dbname="nowhere")


def test_startup_parameters_reach_the_server(proxy):
    connection = proxy.connect(application_name="till", options="-c work_mem=7MB")
    assert connection.execute("SHOW application_name").fetchone() == ("till",)
    assert connection.execute("SHOW work_mem").fetchone() == ("7MB",)


@pytest.mark.parametrize("password", ["pa\u00adß\u2168\u00a0x", "\u0627 1\a", "long" * 200],
                         ids=["normalised", "prohibited", "long"])
def test_bridge_prepares_passwords_as_the_server_does(start_secure, secure, password):
    with secure.postgres.connect() as admin:
        admin.execute("DROP ROLE IF EXISTS worldly;"
                      f"CREATE ROLE worldly LOGIN PASSWORD '{password}'")
    connection = start_secure().connect("worldly", sslmode="require", password=password)
    assert user(connection) == "worldly"


def test_client_that_requires_binding_refuses_the_bridge(start_secure):
    with pytest.raises(psycopg.OperationalError, match="channel binding required"):
        start_secure().connect(sslmode="require", channel_binding="require")


def test_with_the_servers_own_certificate_binding_is_relayed(start_secure, server_identity):
    proxy = start_secure(identity=server_identity, channel_binding="require")
    assert user(proxy.connect(sslmode="require", channel_binding="require")) == "app"


def test_passthrough_never_asks_for_the_password(start_secure, secure):
    proxy = start_secure("--auth", "passthrough")
    assert user(proxy.connect(sslmode="require", channel_binding="disable")) == "app"
    with pytest.raises(psycopg.OperationalError, match="channel binding check failed"):
        proxy.connect(sslmode="require")
    with Wire.open(proxy.port) as wire:
        wire.request_tls()
        assert b"SCRAM-SHA-256" in wire.log_in(secure.name)[0].body


def test_upstream_that_requires_binding_gets_no_login_without_it(start_secure):
    proxy = start_secure(channel_binding="require")
    assert user(proxy.connect(sslmode="require")) == "app"
    for role, sslmode in [("app", "disable"), ("password", "require"), ("trust", "require")]:
        with pytest.raises(psycopg.OperationalError, match="cannot be bound"):
            proxy.connect(role, sslmode=sslmode)


@pytest.fixture
def bridged(start_proxy, mock, proxy_identity, server_identity):
    """A bridge that has sent its first SCRAM message to the mock: the client, server and nonce."""
    proxy = start_proxy(*mock.flags("sslmode=require"), *proxy_identity.proxy_flags())
    client = mock.enter_context(Wire.open(proxy.port))
    client.request_tls()
    client.send(startup(user="app"))
    server = mock.accept_tls(server_identity)
    server.take_packet()
    server.send(authentication(10, b"SCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0"))
    client.receive()
    client.send(message("p", b"secret\0"))
    return client, server, server.receive().body.split(b"r=")[-1]


@pytest.mark.parametrize("challenge, ending, cause", [
    (b"r=%sx,s=c2FsdA==,i=1", AUTHENTICATION_OK, "broke off"),
    (b"r=%sx,s=c2FsdA==,i=1", authentication(12, b"v=" + b"A" * 43 + b"="), "did not prove"),
    (b"r=%sx,s=c2FsdA==,i=1", authentication(3), "broke off"),
    (b"r=%sx,s=c2FsdA==,i=2000000000", b"", "iteration count"),
    (b"r=x%s,s=c2FsdA==,i=1", b"", "wrong SCRAM nonce"),
], ids=["no proof", "wrong proof", "asks for the password", "endless work", "other nonce"])
def test_bridge_refuses_a_server_that_does_not_prove_itself(bridged, challenge, ending, cause):
    client, server, nonce = bridged
    server.send(authentication(11, challenge % nonce), ending, AUTHENTICATION_OK, READY)
    (reply,) = client.until_closed()
    assert cause in reply.fields["M"]
    assert all(b"secret" not in request.body for request in server.until_closed())


def test_no_request_is_passed_on_before_the_login(mock, mocked):
    client, server = mock.begin(mocked.port)
    server.take_packet()
    client.send(query("DROP TABLE orders"))
    server.send(authentication(3))
    assert brief(client.until_closed()) == "R E:08P01"
    assert server.until_closed() == []


@pytest.fixture
def start_public(start_proxy, mock):
    """start_public(*flags): the port of a proxy on every interface. Only the mock is behind it."""
    def start(*flags, upstream="sslmode=disable"):
        port = reserve_port()
        start_proxy("--listen", f"0.0.0.0:{port}", *mock.flags(upstream), *flags, port=port)
        return port
    return start


def test_trust_rule_admits_where_every_client_is_local(start_secure):
    assert user(start_secure().connect("trust")) == "trust"


def test_trust_rule_admits_nobody_where_clients_may_be_remote(start_public, mock):
    client, server = mock.begin(start_public())
    server.take_packet()
    client.send(query("DROP TABLE orders"))
    server.send(AUTHENTICATION_OK, READY)
    (refusal,) = client.until_closed()
    assert refusal.brief() == "E:28000" and "--allow-trust" in refusal.fields["H"]
    assert server.until_closed() == []
    assert mock.log_in(start_public("--allow-trust"))


@pytest.mark.parametrize("role", ["trust", "peer"])
def test_rule_for_the_unix_socket_admits_nobody_unless_allowed(start_secure, secure, role):
    with pytest.raises(psycopg.OperationalError, match="asked for no password"):
        start_secure(host=secure.postgres.directory).connect(role)
    allowing = start_secure("--allow-trust", host=secure.postgres.directory)
    assert user(allowing.connect(role)) == role


def test_service_certificate_is_not_lent_to_clients(start_secure, secure, authority, tmp_path):
    certificate, key = authority.issue("cert")
    (tmp_path / "key").write_bytes(key.read_bytes())
    (tmp_path / "key").chmod(0o600)
    files = {"sslcert": certificate, "sslkey": tmp_path / "key"}
    with secure.connect("cert", **files) as direct:
        assert user(direct) == "cert"
    with pytest.raises(psycopg.OperationalError, match="requires a valid client certificate"):
        start_secure("--allow-trust", user="cert", **files).connect("cert", sslmode="require")


def test_with_a_certificate_remote_clients_need_tls(start_public, mock, proxy_identity):
    with Wire.open(start_public(*proxy_identity.proxy_flags())) as client:
        assert "sslmode=require" in client.log_in("shop")[0].fields["H"]
    assert mock.log_in(
        start_public(*proxy_identity.proxy_flags(), "--client-tls", "allow", "--allow-trust"))


@pytest.mark.parametrize("client_tls, expected", [("auto", "E:28000"), ("allow", "R")])
def test_with_tls_to_the_server_remote_clients_need_it_too(
        start_public, mock, server_identity, client_tls, expected):
    with Wire.open(start_public("--client-tls", client_tls, upstream="sslmode=prefer")) as client:
        client.send(startup(user="app"))
        mock.accept_tls(server_identity).send(authentication(3))
        assert client.receive().brief() == expected


def test_tls_can_be_required_on_loopback(start_secure):
    proxy = start_secure("--client-tls", "require")
    assert user(proxy.connect(sslmode="require")) == "app"
    with pytest.raises(psycopg.OperationalError, match="only TLS connections"):
        proxy.connect(sslmode="disable")
