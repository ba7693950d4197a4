"""Redis servers for tests, on free loopback ports: single, Sentinel, Cluster, and a relay."""

import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from fakeredis import TcpFakeServer
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError
from redis.retry import Retry

HOST = "127.0.0.1"


def free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def server_binary():
    """The server named by REDIS_SERVER or found on PATH. Without one the test is skipped."""
    if binary := shutil.which(os.environ.get("REDIS_SERVER") or "redis-server"):
        return binary
    if os.environ.get("REQUIRE_REDIS") == "1":
        pytest.fail("REQUIRE_REDIS is set, and there is no redis-server.")
    pytest.skip("There is no redis-server on PATH or in REDIS_SERVER.")


def wait_until(condition, what, timeout=30.0):
    """Poll `condition` until it gives something true. A Redis error counts as not yet."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(RedisError):
            if result := condition():
                return result
        time.sleep(0.02)
    raise TimeoutError(f"Waited in vain for {what}.")


class RedisServer:
    """One server. Its data outlives `stop` and `kill`, unless given "--appendonly", "no"."""

    def __init__(self, directory, *extra_args):
        self.binary = server_binary()
        self.port = free_port()
        self.url = f"redis://{HOST}:{self.port}/0"
        self.directory = Path(directory) / f"redis-{self.port}"
        self.directory.mkdir(parents=True, exist_ok=True)
        self.config = self.directory / "server.conf"
        self.config.write_text(f'bind {HOST}\nport {self.port}\nsave ""\nappendonly yes\n')
        self.extra_args = [str(argument) for argument in extra_args]
        self.process = None
        self._client = Redis(HOST, self.port, protocol=2, retry=Retry(NoBackoff(), 0))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def client(self):
        return self._client

    def start(self):
        log = self.directory / "server.log"
        with log.open("ab") as output:
            command = [self.binary, self.config, *self.extra_args]
            self.process = subprocess.Popen(
                command, cwd=self.directory, stdout=output, stderr=output
            )

        def answers():
            if self.process.poll() is not None:
                raise RuntimeError(f"Redis did not start:\n{log.read_text()}")
            try:
                return self._client.ping()
            except AuthenticationError:
                return True

        wait_until(answers, "Redis to start")

    def stop(self):
        self._end(subprocess.Popen.terminate)

    def kill(self):
        self._end(subprocess.Popen.kill)

    def _end(self, signal):
        self._client.close()
        if self.process:
            signal(self.process)
            self.process.wait()
            self.process = None


class _Group:
    """Servers that replicate one another."""

    def __init__(self, directory):
        self.directory = directory
        self.nodes = []
        self._stack = ExitStack()

    def __enter__(self):
        with ExitStack() as self._stack:
            self._assemble()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def primaries(self):
        return [n for n in self.nodes if n.process and n.client().role()[0] == b"master"]

    def kill_primary(self):
        """Kill the primary that holds a history, once its replica has all written so far."""
        primaries = self.primaries()
        holders = [node for node in primaries if node.client().keys("scrapy-dedup:{*")]
        victim = (holders or primaries)[0]
        offset = victim.client().info("replication")["master_repl_offset"]
        wait_until(
            lambda: victim.client().info("replication")["slave0"]["offset"] >= offset, "a replica"
        )
        victim.kill()

    def _add_node(self, *args):
        quick = ["--appendonly", "no", "--repl-diskless-sync-delay", "0"]
        # A cluster promotes no replica that has received nothing.
        quick += ["--repl-ping-replica-period", "1"]
        self.nodes.append(self._stack.enter_context(RedisServer(self.directory, *quick, *args)))
        return self.nodes[-1]

    def _await_replication(self, replica):
        def linked():
            link = replica.client().info("replication")
            return link.get("master_link_status") == "up" and link["master_repl_offset"]

        wait_until(linked, "replication")


class SentinelSet(_Group):
    """A primary, its replica and one Sentinel."""

    def _assemble(self):
        primary = self._add_node()
        self._await_replication(self._add_node("--replicaof", HOST, primary.port))
        sentinel = RedisServer(self.directory, "--sentinel")
        sentinel.config.write_text(
            f"bind {HOST}\nport {sentinel.port}\n"
            f"sentinel monitor main {HOST} {primary.port} 1\n"
            "sentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 3000\n"
        )
        self._stack.enter_context(sentinel)
        wait_until(
            lambda: any(
                replica.get("master-link-status") == "ok"
                for replica in sentinel.client().sentinel_slaves("main")
            ),
            "Sentinel to find the replica",
        )
        self.url = f"redis+sentinel://{HOST}:{sentinel.port}/main/0"


class Cluster(_Group):
    """Three primaries with a replica each."""

    def _assemble(self):
        options = ["--cluster-enabled", "yes", "--cluster-node-timeout", "1000", "--cluster-port"]
        buses = []
        for _ in range(6):
            buses.append(free_port())
            self._add_node(*options, buses[-1])
        commands = [node.client().execute_command for node in self.nodes]
        for number, command in enumerate(commands):
            command("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        for number, command in enumerate(commands[:3]):
            command("CLUSTER", "ADDSLOTS", *range(16384)[number * 5462 : (number + 1) * 5462])
        for command in commands[1:]:
            command("CLUSTER", "MEET", HOST, self.nodes[0].port, buses[0])
        for primary, replica in zip(commands[:3], commands[3:], strict=True):
            order = ("CLUSTER", "REPLICATE", primary("CLUSTER", "MYID"))
            wait_until(lambda send=replica, order=order: send(*order), "the nodes to meet")
        for replica in self.nodes[3:]:
            self._await_replication(replica)

        def settled(command):
            ready = b"cluster_state:ok" in command("CLUSTER", "INFO")
            return ready and command("CLUSTER", "NODES").count(b"slave") == 3

        wait_until(lambda: all(map(settled, commands)), "the cluster to settle")
        self.url = "redis+cluster://" + ",".join(f"{HOST}:{n.port}" for n in self.nodes[:3])


@contextmanager
def fake_redis():
    """The URL of a fakeredis that other processes can reach too."""
    with TcpFakeServer((HOST, 0)) as server:
        server.daemon_threads, server.block_on_close = True, False
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"redis://{HOST}:{server.server_address[1]}/0"
        finally:
            server.shutdown()


class Relay:
    """Stands between clients and the loopback server at `port`, and holds up each request."""

    def __init__(self, port, delay=0.0):
        self.delay = delay
        self.swallowed = 0
        """How many replies were lost so far."""
        self._target = port
        self._traps = []
        self._lock = threading.Lock()
        self._listener = socket.create_server((HOST, 0))
        self._sockets = {self._listener}
        self.port = self._listener.getsockname()[1]
        self.url = f"redis://{HOST}:{self.port}/0"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._cut(*self._sockets)

    def swallow(self, marker):
        """Let the next request that holds `marker` run, lose its reply and cut the connection."""
        self._traps.append(marker)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._requests, args=[client], daemon=True).start()

    def _requests(self, client):
        doomed, server = threading.Event(), socket.socket()
        self._sockets |= {client, server}
        with suppress(OSError):
            server.connect((HOST, self._target))
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=self._replies, args=[server, client, doomed])
            replies.daemon = True
            replies.start()
            while request := client.recv(1 << 20):
                with self._lock:
                    if marker := next((trap for trap in self._traps if trap in request), None):
                        self._traps.remove(marker)
                        doomed.set()
                if self.delay:
                    time.sleep(self.delay)
                server.sendall(request)
        self._cut(client, server)

    def _replies(self, server, client, doomed):
        with suppress(OSError):
            while reply := server.recv(1 << 20):
                # A script that the server has yet to learn did not run: wait for the next try.
                if doomed.is_set() and not reply.startswith(b"-NOSCRIPT"):
                    self.swallowed += 1
                    break
                client.sendall(reply)
        self._cut(client, server)

    def _cut(self, *sockets):
        for end in sockets:
            self._sockets.discard(end)
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
