"""Stores as a release wrote them: history.sqlite, and redis.json with its hashes in hex."""

import json
import shutil
import sqlite3
from contextlib import closing

from redis import Redis


def load(folder, url):
    """Fill the empty store at `url` from the fixture of its kind."""
    if url.startswith("sqlite"):
        shutil.copyfile(folder / "history.sqlite", url.removeprefix("sqlite:///"))
        return
    with Redis.from_url(url) as client:
        for key, value in json.loads((folder / "redis.json").read_text()).items():
            if isinstance(value, dict):
                fields = {bytes.fromhex(name): bytes.fromhex(data) for name, data in value.items()}
                client.hset(key, mapping=fields)
            else:
                client.set(key, value)


def save(folder, url):
    """Make the store at `url` the fixture of its kind. A new format needs this once."""
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        shutil.copyfile(url.removeprefix("sqlite:///"), folder / "history.sqlite")
        return
    keys = {}
    with Redis.from_url(url) as client:
        for key in sorted(client.scan_iter()):
            if client.type(key) == b"hash":
                fields = sorted(client.hgetall(key).items())
                keys[key.decode()] = {name.hex(): data.hex() for name, data in fields}
            else:
                keys[key.decode()] = client.get(key).decode()
    (folder / "redis.json").write_text(json.dumps(keys, indent=1) + "\n")
