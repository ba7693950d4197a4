"""Redis that is down, full, flushed or guarded; its URLs; and keeping passwords secret."""

import shutil
import subprocess
import tempfile
import threading
import traceback

import pytest

from scrapy_dedup import ConfigError, Deduplicator, StoreError
from scrapy_dedup.cli.main import main
from scrapy_dedup.engine.plan import Policy
from scrapy_dedup.history.store import Store
from scrapy_dedup.history.urls import open_store, redact
from tests.engine.support import deliver, remembered
from tests.servers import Cluster, RedisServer, Relay, SentinelSet, free_port

ITEMS = list(range(300))
SECRET = "hunter2"


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(Store, "retry_seconds", 0)
    monkeypatch.setattr(Policy, "retry_seconds", 0)


def test_a_server_that_is_down_is_an_error_with_its_address(server, impatient):
    server.stop()
    with pytest.raises(StoreError, match=f"{server.url}.*Check that Redis runs"):
        deliver(server.url, ITEMS)


def test_a_run_outlasts_a_restart(server):
    with Deduplicator(store=server.url) as dedup:
        first = list(dedup.filter(ITEMS[:100]))
        server.kill()
        (restart := threading.Timer(0.3, server.start)).start()
        assert first + list(dedup.filter(ITEMS)) == ITEMS
    restart.join()
    assert deliver(server.url, ITEMS) == []


def test_a_server_lost_before_the_commit_is_an_error_and_all_comes_again(server, impatient):
    with pytest.raises(StoreError), Deduplicator(store=server.url, lease="0.5s") as dedup:
        assert list(dedup.filter(ITEMS)) == ITEMS
        server.stop()
    server.start()
    assert deliver(server.url, ITEMS) == ITEMS


def test_a_server_that_stops_answering_is_an_error_and_no_hang(server, impatient):
    server.client().client_pause(60_000)
    with pytest.raises(StoreError, match="Timeout"):
        deliver(f"{server.url}?socket_timeout=0.1", ITEMS)


def test_a_full_server_is_an_error_yet_its_history_can_be_cleared(server):
    deliver(server.url, ITEMS)
    with pytest.raises(StoreError, match="out of memory"), Deduplicator(store=server.url) as dedup:
        server.client().config_set("maxmemory", 1)
        list(dedup.filter(range(1_000)))
    with pytest.raises(StoreError, match="out of memory"):
        deliver(server.url, ITEMS)
    assert main(["clear", "--store", server.url, "--namespace", "default", "--yes"]) == 0
    assert server.client().keys() == [b"scrapy-dedup:format"]


@pytest.mark.parametrize("more", [0, 300])
def test_a_flush_halfway_costs_only_what_earlier_runs_delivered(shared_redis, redis_url, more):
    deliver(redis_url, ["earlier"])
    items = list(range(300 + more))
    with Deduplicator(store=redis_url) as dedup:
        first = list(dedup.filter(ITEMS))
        shared_redis.client().flushall()
        shared_redis.client().script_flush()
        assert first + list(dedup.filter(items)) == items
    assert remembered(redis_url) == [len(items)]
    assert deliver(redis_url, [*items, "earlier"]) == ["earlier"]


@pytest.mark.parametrize(
    "operation", ["renew_lease", "check", "split", "record", "sweep", "end_run"]
)
def test_a_reply_lost_after_the_script_ran_changes_nothing(shared_redis, redis_url, operation):
    deliver(redis_url, ITEMS[-1:])
    with Relay(shared_redis.port) as relay:
        relay.swallow(f"\r\n{operation}\r\n".encode())
        assert deliver(relay.url, ITEMS) == ITEMS[:-1]
        assert relay.swallowed == 1
    assert remembered(redis_url) == [len(ITEMS)]
    assert deliver(redis_url, ITEMS) == []


def test_an_unknown_format_is_refused_and_left_as_it_is(shared_redis, redis_url):
    shared_redis.client().set("scrapy-dedup:format", 3)
    with pytest.raises(StoreError, match=r"format '3'.*Upgrade"):
        deliver(redis_url, ITEMS)
    assert shared_redis.client().keys() == [b"scrapy-dedup:format"]


@pytest.mark.parametrize(
    ("policy", "warnings"), [("allkeys-lru", 1), ("volatile-lru", 0), ("noeviction", 0)]
)
def test_a_policy_that_can_evict_the_history_gets_one_warning(server, caplog, policy, warnings):
    server.client().config_set("maxmemory-policy", policy)
    deliver(server.url, ITEMS)
    assert [policy in message for message in caplog.messages] == [True] * warnings
    assert {server.client().ttl(key) for key in server.client().scan_iter()} == {-1}


def test_a_history_stays_in_compact_hashes_as_it_grows(shared_redis, redis_url):
    deliver(redis_url, range(20_000))
    client = shared_redis.client()
    buckets = client.keys("scrapy-dedup:{*}:[0-9]*")
    assert {client.object("encoding", key) for key in buckets} <= {b"listpack", b"ziplist"}
    assert sum(client.memory_usage(key) for key in buckets) / 20_000 < 44


def test_the_url_names_the_database(shared_redis, redis_url):
    base = redis_url.removesuffix("/0")
    runs = [deliver(base + tail, [1]) for tail in ("/3", "?db=3", "", "/0/")]
    assert runs == [[1], [], [1], []]


def test_a_unix_socket_reaches_the_same_history(tmp_path):
    # pytest's own folders can be too long for a socket's name.
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(tmp_path, "--unixsocket", f"{folder}/redis.sock") as server,
    ):
        deliver(f"unix://{folder}/redis.sock?db=0", ITEMS)
        assert deliver(server.url, ITEMS) == []


def shown(error, caplog):
    """All that a user could see of an error."""
    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    return "".join([*traceback.format_exception(error), *map(repr, causes), caplog.text])


@pytest.mark.parametrize(
    "url",
    [
        "redis://:{secret}@{host}/abc",
        "redis://:{secret}/x@{host}",
        "redis://:{secret}#x@{host}",
        "redis://:{secret}?x@{host}",
        "redis://user:{secret}",
        "redis://:{secret}@{host}9999",
        "redis://{host}?pasword={secret}",
        "redis://{host}?password={secret}&db=x",
        "redis://{host}?password=x@{secret}",
        "redis://{host}?password=x&{secret}=1",
        "redis:/:{secret}@{host}",
        "reds://:{secret}@{host}",
        "redis+sentinel://:{secret}@{host}",
        "redis+cluster://:{secret}@{host}/1",
        "redis://:{secret}@no..host",
    ],
)
def test_a_bad_url_is_refused_without_showing_its_password(url, caplog):
    url = url.format(secret=SECRET, host="127.0.0.1:1234")
    with pytest.raises(ConfigError) as caught:
        open_store(url)
    assert SECRET not in shown(caught.value, caplog) + redact(url)


@pytest.mark.parametrize("down", [False, True], ids=["wrong password", "down"])
@pytest.mark.parametrize(
    "url",
    [
        "redis://user:{secret}@{host}",
        "redis://{host}?password={secret}",
        "redis+cluster://:{secret}@{host}",
        "redis+sentinel://:{secret}@{host}/main?sentinel_password={secret}2",
    ],
)
def test_a_failing_store_never_shows_its_password(tmp_path, impatient, caplog, url, down):
    caplog.set_level("DEBUG")
    with RedisServer(tmp_path, "--requirepass", "another") as server:
        if down:
            server.stop()
        url = url.format(secret=SECRET, host=f"127.0.0.1:{server.port}")
        dedup, store = Deduplicator(store=url), open_store(url)
        with pytest.raises(StoreError, match=str(server.port)) as caught, dedup:
            pass
    assert SECRET not in shown(caught.value, caplog) + repr([vars(dedup), vars(store)])


def test_a_password_may_hold_any_character(tmp_path):
    with RedisServer(tmp_path, "--requirepass", "p@ss/w:#?%é") as server:
        url = server.url.replace("//", "//:p@ss%2Fw:%23%3F%25%C3%A9@")
        assert deliver(url, ITEMS) == ITEMS
        with pytest.raises(StoreError, match="Check the user and password"):
            deliver(server.url, ITEMS)


@pytest.mark.slow
def test_a_user_needs_no_more_than_the_packages_own_keys(server):
    rights = ["on", f">{SECRET}", "+@read", "+@write", "+@scripting", "+time", "-@dangerous"]
    server.client().execute_command("ACL", "SETUSER", "spider", *rights, "~scrapy-dedup:*")
    server.client().execute_command("ACL", "SETUSER", "stranger", *rights, "~other:*")
    spider, stranger = (
        server.url.replace("//", f"//{u}:{SECRET}@") for u in ("spider", "stranger")
    )
    assert [deliver(spider, ITEMS, max_items=299) for _ in range(2)] == [ITEMS, ITEMS[:1]]
    with pytest.raises(StoreError, match=r"(?i)permission"):
        deliver(stranger, ITEMS)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("openssl"), reason="Making a certificate takes openssl.")
def test_tls_works_with_a_trusted_certificate_only(tmp_path, impatient):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    files = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    tls = ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key]
    with RedisServer(tmp_path, *tls, "--tls-auth-clients", "no"):
        url = f"rediss://127.0.0.1:{port}/0"
        assert [deliver(f"{url}?ssl_ca_certs={certificate}", ITEMS) for _ in "12"] == [ITEMS, []]
        with pytest.raises(StoreError, match=r"certificate verify failed.*ssl_ca_certs"):
            deliver(url, ITEMS)


@pytest.mark.slow
@pytest.mark.parametrize("group", [SentinelSet, Cluster])
def test_a_run_outlasts_a_failover(tmp_path, group):
    with group(tmp_path) as servers:
        deliver(servers.url, ITEMS[:50])
        with Deduplicator(store=servers.url) as dedup:
            first = list(dedup.filter(ITEMS[:100]))
            servers.kill_primary()
            assert first + list(dedup.filter(ITEMS)) == ITEMS[50:]
        assert deliver(servers.url, ITEMS) == []


@pytest.mark.slow
def test_a_cluster_gets_the_eviction_warning_and_is_told_from_a_single_server(tmp_path, caplog):
    with Cluster(tmp_path) as cluster:
        for node in cluster.nodes:
            node.client().config_set("maxmemory-policy", "allkeys-lfu")
        deliver(cluster.url, ITEMS)
        assert "allkeys-lfu" in caplog.text
        with pytest.raises(StoreError, match=r"redis\+cluster://"):
            deliver(cluster.nodes[-1].url, ITEMS)


def test_lowering_the_bounds_makes_room_in_a_full_server(server):
    deliver(server.url, range(40_000))
    client = server.client()
    client.config_set("maxmemory", client.info("memory")["used_memory"] - 300_000)
    with pytest.raises(StoreError, match="lower the bounds"):
        deliver(server.url, ["new"])
    assert deliver(server.url, [39_999, "new"], max_items=100) == ["new"]


@pytest.mark.parametrize("word", ["false", "False", "0", "no", "off"])
def test_tls_can_be_turned_off_in_the_url(redis_url, word):
    assert deliver(f"{redis_url}?ssl={word}", [1]) == [1]


def test_a_user_that_lacks_a_permission_is_told_which_are_needed(server):
    rights = ["on", f">{SECRET}", "+@read", "+@write", "+@scripting", "+@connection", "~*"]
    server.client().execute_command("ACL", "SETUSER", "spider", *rights)
    with pytest.raises(StoreError, match=r"needs these permissions.*\+time"):
        deliver(server.url.replace("//", f"//spider:{SECRET}@"), ITEMS)
