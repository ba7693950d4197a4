"""The SQL behind a history's operations.

A batch goes in as one blob and comes back as one row, so it takes a handful of steps and not one
for each entry. Every step gives up the GIL, and winning it back from a busy crawl takes
milliseconds.
"""

from scrapy_dedup.history.base import SHAPE_SIZE
from scrapy_dedup.identity.rule import FINGERPRINT_SIZE

OFFSET_DIGITS = 10

# The table (n, wanted, version), from `:count` identities of `:width` bytes in `:batch`.
_BATCH = f"""(
    WITH RECURSIVE positions(n) AS (
        SELECT 0 UNION ALL SELECT n + 1 FROM positions WHERE n + 1 < :count)
    SELECT n, substr(:batch, n * :width + 1, {FINGERPRINT_SIZE}) AS wanted,
        substr(:batch, n * :width + {FINGERPRINT_SIZE + 1}, :width - {FINGERPRINT_SIZE}) AS version
    FROM positions)"""
# The nth of the values that lie end to end in `:details`, and start at `:offsets`.
_START = f"CAST(substr(:offsets, n * {OFFSET_DIGITS} + 1, {OFFSET_DIGITS}) AS INTEGER)"
_END = f"CAST(substr(:offsets, (n + 1) * {OFFSET_DIGITS} + 1, {OFFSET_DIGITS}) AS INTEGER)"
_DETAILS = f"substr(:details, {_START} + 1, {_END} - {_START})"
_ANSWER = "CAST(substr(:answers, n + 1, 1) AS TEXT)"

_MERGE = "ON CONFLICT (history, fingerprint) DO UPDATE SET"
_KNOWN = "(delivered AND max(seen, delivered) > :now - :ttl)"
_SHAPE = f"""(SELECT substr(data, 1, {SHAPE_SIZE}) FROM details
    WHERE details.history = entries.history AND details.fingerprint = entries.fingerprint)"""

IN_BATCH = f"history = :history AND fingerprint IN (SELECT wanted FROM {_BATCH})"
IN_PAGE = "history = :history AND fingerprint >= :first AND fingerprint < :end"
CLAIMED = """(claim NOT NULL AND EXISTS (
    SELECT 1 FROM runs WHERE runs.history = :history AND run = claim AND expires > :now))"""
SELECTED = """(max(seen, delivered) <= :expired_by OR seen < :seen_before
    OR delivered BETWEEN :delivered_since AND :delivered_until)"""

LIVE_RUNS = """
    SELECT run, renewed, expires,
        run IS (SELECT value FROM marks WHERE history = :history AND name = 'sole')
    FROM runs WHERE history = :history AND expires > :now"""
RINGS = """
    SELECT value FROM histories JOIN marks ON history = number AND name = 'rings'
    WHERE label = ?"""
PAGE_END = """
    SELECT fingerprint FROM entries WHERE history = :history AND fingerprint >= :first
    ORDER BY fingerprint LIMIT 1 OFFSET :page_size"""

# Such as "0s,3c": the place and answer of each identity that is not new.
LOOK_UP = f"""
    SELECT group_concat(n || CASE
        WHEN claim IS :run THEN CASE WHEN {_KNOWN} THEN 'c' END
        WHEN {_KNOWN} AND digest = version
            THEN CASE WHEN :shape = x'' OR :shape IS {_SHAPE} THEN 's' ELSE 'b' END
        WHEN {CLAIMED} THEN 'h'
        WHEN {_KNOWN} THEN 'c' END)
    FROM {_BATCH} CROSS JOIN entries ON history = :history AND fingerprint = wanted"""
CLAIM = f"""
    INSERT INTO entries SELECT :history, wanted, :first_seen + n, 0, x'', :run
    FROM {_BATCH} WHERE {_ANSWER} IN ('n', 'c')
    {_MERGE} seen = excluded.seen, delivered = delivered * {_KNOWN}, claim = :run
    WHERE claim IS NOT :run"""
# Every such entry exists. An upsert is how SQLite before 3.33 updates from a join.
REFRESH = f"""
    INSERT INTO entries SELECT :history, wanted, :first_seen + n, 0, x'', NULL
    FROM {_BATCH} WHERE {_ANSWER} NOT IN ('n', 'c')
    {_MERGE} seen = excluded.seen WHERE {_KNOWN}"""
RECORD = f"""
    INSERT INTO entries SELECT :history, wanted, :first_seen + n, :at, version, NULL
    FROM {_BATCH} WHERE true
    {_MERGE} seen = CASE claim WHEN :run THEN seen ELSE excluded.seen END,
        delivered = :at, digest = excluded.digest, claim = nullif(claim, :run)"""
AMEND = """
    UPDATE entries SET digest = :digest, claim = nullif(claim, :run)
    WHERE history = :history AND fingerprint = :fingerprint AND delivered
        AND (claim IS :run OR digest = :version)"""
PUT = f"""
    INSERT INTO entries VALUES (?, ?, ?, ?, ?, NULL)
    {_MERGE} seen = max(seen, excluded.seen), delivered = max(delivered, excluded.delivered),
        digest = CASE WHEN excluded.delivered > delivered THEN excluded.digest ELSE digest END"""

ANY_DETAILS = "SELECT 1 FROM details WHERE history = :history LIMIT 1"
WRITE_DETAILS = f"""
    REPLACE INTO details SELECT :history, wanted, {_DETAILS}
    FROM {_BATCH} WHERE {_END} > {_START}"""
READ_DETAILS = f"""
    SELECT group_concat(n || ' ' || hex(data))
    FROM {_BATCH} CROSS JOIN details ON history = :history AND fingerprint = wanted"""

FIND_ONE = f"""
    SELECT seen, delivered, digest, CASE WHEN ? THEN {_SHAPE} END
    FROM entries WHERE history = ? AND fingerprint = ? AND delivered"""
DETAILS_OF_ONE = "SELECT data FROM details WHERE history = ? AND fingerprint = ?"
