"""Several input files as one series of records, in the layout of the first."""

import codecs
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import TypeVar

from scrapy_dedup.errors import ConfigError, closest
from scrapy_dedup.files.reading.blocks import BlankReader, Reader, line_ending
from scrapy_dedup.files.reading.csv_reader import CsvReader
from scrapy_dedup.files.reading.csv_start import CsvOptions, Start, find_start
from scrapy_dedup.files.reading.csv_table import Table, items_of
from scrapy_dedup.files.reading.json_readers import DocumentReader, LinesReader
from scrapy_dedup.files.reading.json_values import parse_records
from scrapy_dedup.files.reading.parsing import Parser
from scrapy_dedup.files.reading.source import Source, format_suffix
from scrapy_dedup.files.reading.workers import worker_count
from scrapy_dedup.files.records import Batch, InputError, Item, Records

logger = logging.getLogger(__name__)

Advance = Callable[[int], object]
Progress = Callable[[str, int | None], AbstractContextManager[Advance]]
"""From a unit and a total to a progress bar."""
KINDS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".tab": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".jsonlines": "json",
    ".ndjson": "json",
    ".jl": "json",
}
"""The kind of file that each suffix promises."""

_JSON = re.compile(rb'\s*(\[\s*\]|(\[\s*)?\{\s*["}])')
_ONE_A_LINE = re.compile(rb"\s*\{[^\r\n]*\}[ \t]*([\r\n]|$)")
_MARKUP = re.compile(rb"(?i)\s*<(\?xml|!doctype|html)")
_T = TypeVar("_T")


def _no_progress(unit: str, total: int | None) -> AbstractContextManager[Advance]:
    return nullcontext(lambda count: None)


class Feed:
    """Looks at the start of every input at once, so that the output's layout is known.

    It can be read once, with `map`.
    """

    def __init__(
        self,
        paths: Sequence[str],
        *,
        encoding: str | None = None,
        format: str | None = None,
        csv: CsvOptions | None = None,
        jobs: int | None = None,
        progress: Progress = _no_progress,
    ) -> None:
        if paths.count("-") > 1:
            raise ConfigError("'-' is given twice, and stdin can be read only once.")
        self.encoding = _codec(encoding or "utf-8")
        self.progress = progress
        self.format = ""
        """One of "csv", "json" and "jsonl"; empty if no input has any content."""
        self.table: Table | None = None
        self.newline = "\n"
        self.has_bom = False
        self._csv = csv or CsvOptions()
        if format == "tsv" and not self._csv.delimiter:
            self._csv = replace(self._csv, delimiter="\t")
        self._told_format = format
        self._jobs = jobs
        self._first_name = ""
        self._sources = [Source(path, self.encoding) for path in paths]
        self._readers = list(map(self._examine, self._sources))

    @contextmanager
    def map(
        self, job: Callable[[Batch], _T], *, parallel: bool = True
    ) -> Iterator[list[Iterator[tuple[Records, _T]]]]:
        """For each input, its records by the batch, with what `job` made of each batch.

        With `parallel`, the job may run in other processes and more than once, so it must change
        nothing, and each input must be read to its end before the next. No batch is empty.
        """
        sizes = [source.size for source in self._sources]
        total = None if None in sizes else sum(filter(None, sizes))
        workers = worker_count(self._jobs) if parallel else 0
        with self.progress("B", total) as advance, Parser(self._readers, job, workers) as parser:
            yield [
                parser.read(number, source.blocks(self._readers[number].boundary, advance))
                for number, source in enumerate(self._sources)
            ]

    def parse(self, texts: list[bytes]) -> list[Item]:
        """The items of records that this feed has given out as text."""
        if not self.table:
            return parse_records("", range(len(texts)), texts)
        columns = self.table.columns
        rows = self.table.dialect.split(texts).rows
        # A record from before a column was added lacks it.
        return items_of(columns, ([*row, *[""] * (len(columns) - len(row))] for row in rows))

    def _examine(self, source: Source) -> Reader:
        head = source.head()
        if not head.strip() and source.is_short:
            return BlankReader(source.name, self.newline)
        format = self._format_of(source, head)
        if not self.format:
            self.format = format
            self.has_bom = source.has_bom
            self.newline = line_ending(head)
            self._first_name = source.name
        elif (format == "csv") != (self.format == "csv"):
            raise InputError(
                f"{self._first_name} is {self.format.upper()} and {source.name} is "
                f"{format.upper()}, whose values do not compare: CSV holds only text. "
                "Give files of one kind."
            )
        if format == "csv":
            return self._examine_table(source, head)
        if format == "jsonl" and _ONE_A_LINE.match(head):
            return LinesReader(source.name, self.newline)
        return DocumentReader(source.name, self.newline, flatten=self.format == "jsonl")

    def _examine_table(self, source: Source, head: bytes) -> Reader:
        prefer_tab = format_suffix(source.path) in (".tsv", ".tab")
        start = find_start(source.name, head, self._csv, prefer_tab)
        if start is None and source.is_short:
            return BlankReader(source.name, self.newline)
        if start is None:
            raise InputError(f"{source.name} begins with too many blank rows. Remove them.")
        if self.table is None:
            self.table = Table(start, self._csv.columns)
            self._first_name = source.name
        else:
            self._add_columns(source.name, start, self.table)
        return CsvReader(source.name, start, self.table, self._csv)

    def _add_columns(self, name: str, start: Start, table: Table) -> None:
        """Headers that differ may be the first records of files that have no header."""
        known = len(table.columns)
        table.columns, places = table.place(start.header, table.columns)
        added = table.columns[known:]
        if not added or self._csv.header_lines is not None:
            return
        remedy = "If these files have no header, add --header 0."
        if len(added) == len(places):
            raise InputError(
                f"{name} has the columns {closest('', added, limit=5)}, and {self._first_name} "
                f"has none of them. {remedy} Otherwise give the header's line, as in --header 1."
            )
        if len(places) - len(added) < known:
            listed = closest("", added, limit=5)
            logger.info(
                "%s has other columns than %s: %s. %s", name, self._first_name, listed, remedy
            )

    def _format_of(self, source: Source, head: bytes) -> str:
        if self._told_format in ("csv", "tsv"):
            return "csv"
        named_json = KINDS.get(format_suffix(source.path)) == "json"
        if self._told_format or named_json or _JSON.match(head):
            return "json" if head.lstrip().startswith(b"[") else "jsonl"
        if _MARKUP.match(head):
            raise InputError(f"{source.name} is XML or HTML. Give JSON Lines, JSON, CSV or TSV.")
        return "csv"


def _codec(encoding: str) -> str:
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise ConfigError(
            f"--encoding {encoding!r} is unknown. Give a name such as utf-8, cp1252 or utf-16."
        ) from None
    # A byte order mark is noted as text, so that the output has one only if the input did.
    return codecs.lookup(encoding).name.removesuffix("-sig")
