"""Several input files as one series of records, in the layout of the first."""

import codecs
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from scrapy_dedup.errors import ConfigError
from scrapy_dedup.files import csv_dialect, csv_reader, json_reader
from scrapy_dedup.files.records import Batch, InputError
from scrapy_dedup.files.source import Source, format_suffix, line_ending

logger = logging.getLogger(__name__)

Advance = Callable[[int], object]
Progress = Callable[[str, int | None], AbstractContextManager[Advance]]
SUFFIXES = {
    ".csv": "csv",
    ".tsv": "csv",
    ".tab": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".jsonlines": "json",
    ".ndjson": "json",
    ".jl": "json",
}

_JSON = re.compile(r'\s*(\[\s*\]|(\[\s*)?\{\s*["}])')
_ONE_A_LINE = re.compile(r"\s*\{[^\r\n]*\}[ \t]*([\r\n]|$)")
_Read = Callable[[Iterator[str]], Iterator[Batch]]


class Feed:
    """Looks at the start of every input at once, so that the output's layout is known."""

    def __init__(
        self,
        paths: Sequence[str],
        *,
        encoding: str | None = None,
        delimiter: str | None = None,
        format: str | None = None,
        progress: Progress = lambda unit, total: nullcontext(lambda count: None),
    ) -> None:
        if paths.count("-") > 1:
            raise ConfigError("'-' is given twice, and stdin can be read only once.")
        self.encoding = _codec(encoding or "utf-8")
        self.progress = progress
        self.format = ""
        """One of "csv", "json" and "jsonl"; empty if no input has any content."""
        self.table: csv_reader.Table | None = None
        self.newline = "\n"
        self.bom = False
        self._delimiter = "\t" if format == "tsv" and not delimiter else delimiter
        self._told = format
        self._first = ""
        sources = [Source(path, self.encoding) for path in paths]
        self._inputs = [(source, self._examine(source)) for source in sources]

    def batches(self) -> Iterator[Batch]:
        """The records of all inputs, in order."""
        with self.files() as files:
            for batches in files:
                yield from batches

    @contextmanager
    def files(self) -> Iterator[list[Iterator[Batch]]]:
        """The records of each input, under one progress bar. No batch is empty."""
        sizes = [source.size for source, _ in self._inputs]
        total = None if None in sizes else sum(filter(None, sizes))
        with self.progress("B", total) as advance:
            yield [
                (batch for batch in read(source.blocks(advance)) if batch.texts)
                for source, read in self._inputs
            ]

    def _examine(self, source: Source) -> _Read:
        name, head = source.name, source.head()
        if not head.strip() and len(head) < 1000:
            return lambda blocks: iter(())
        format = self._format_of(source, head)
        if not self.format:
            self.format, self._first = format, name
            self.bom, self.newline = source.bom, line_ending(head)
        elif (format == "csv") != (self.format == "csv"):
            raise InputError(
                f"{self._first} is {self.format.upper()} and {name} is {format.upper()}, whose "
                "values do not compare: CSV holds only text. Give files of one kind."
            )
        if format == "csv":
            return self._examine_table(source, head)
        if format == "jsonl" and _ONE_A_LINE.match(head):
            return lambda blocks: json_reader.read_lines(name, blocks, self.newline)
        flat = self.format == "jsonl"
        return lambda blocks: json_reader.read_values(name, blocks, self.newline, flat)

    def _examine_table(self, source: Source, head: str) -> _Read:
        tabs = format_suffix(source.path) in (".tsv", ".tab")
        start = csv_dialect.sniff(source.name, head, self._delimiter, tabs)
        if start.titled:
            header = start.dialect.delimiter.join(start.header)[:60]
            logger.info("%s: the header, under a title, is %r.", source.name, header)
        self.table = self.table or csv_reader.Table(start)
        self.table.place(start.header)
        return csv_reader.Reader(source.name, start.dialect, self.table).read

    def _format_of(self, source: Source, head: str) -> str:
        if self._told in ("csv", "tsv"):
            return "csv"
        if self._told or _JSON.match(head) or SUFFIXES.get(format_suffix(source.path)) == "json":
            return "json" if head.lstrip().startswith("[") else "jsonl"
        if re.match(r"(?i)\s*<(\?xml|!doctype|html)", head):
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
