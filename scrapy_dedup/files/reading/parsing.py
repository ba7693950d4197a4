"""Parse a file's blocks and run a job on each batch: on several cores, with the result of one.

A worker is given a block before the earlier ones are parsed. It assumes that the block starts
with a record, and that no header has changed the columns meanwhile. That is nearly always so.
When it is not, its answer is thrown away and the block is parsed here.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Generic, Self, TypeVar

from scrapy_dedup.files.reading.blocks import Block, Ending, Reader
from scrapy_dedup.files.reading.workers import Workers
from scrapy_dedup.files.records import Batch, Records

SMALL_FILE_BLOCKS = 8
"""A file of so few blocks is not worth starting workers for."""
_T = TypeVar("_T")


@dataclass(frozen=True)
class _Task:
    file: int
    block: Block
    state: Any


@dataclass(frozen=True)
class _Answer(Generic[_T]):
    results: list[tuple[Records, _T]]
    ending: Ending


class Parser(Generic[_T]):
    """Runs `job` on the batches of several files. The job must change nothing.

    With workers, each file must be read to its end before the next one is begun.
    """

    def __init__(self, readers: Sequence[Reader], job: Callable[[Batch], _T], workers: int) -> None:
        self._readers = readers
        self._job = job
        self._workers = Workers(self._do_in_worker, workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._workers.__exit__(*details)

    def read(self, file: int, blocks: Iterator[Block]) -> Iterator[tuple[Records, _T]]:
        """The records of one file, each batch with what the job made of it."""
        reader = self._readers[file]
        unfinished: list[Block] = []
        for task, answer in self._attempts(file, blocks):
            block = task.block
            if unfinished:
                unfinished.append(block)
                if not block.last and not _has_doubled(unfinished):
                    continue
                data = b"".join(part.data for part in unfinished)
                block = Block(data, unfinished[0].line, block.last)
            if answer is None or unfinished or task.state != reader.state:
                answer = self._do(_Task(file, block, reader.state))
            reader.advance(answer.ending)
            unfinished = []
            if answer.ending.rest.data:
                unfinished.append(answer.ending.rest)
            for records, result in answer.results:
                yield replace(records, texts=records.texts or block.lines), result
        reader.finish()

    def _attempts(
        self, file: int, blocks: Iterator[Block]
    ) -> Iterator[tuple[_Task, _Answer[_T] | None]]:
        reader = self._readers[file]
        tasks = (_Task(file, block, reader.state) for block in blocks)
        for task in islice(tasks, SMALL_FILE_BLOCKS):
            yield task, None
        yield from self._workers.attempt(tasks)

    def _do(self, task: _Task) -> _Answer[_T]:
        batches, ending = self._readers[task.file].parse(task.block, task.state)
        results = [(batch.records, self._job(batch)) for batch in batches if batch.records.texts]
        return _Answer(results, ending)

    def _do_in_worker(self, task: _Task) -> _Answer[_T]:
        answer = self._do(task)
        for index, (records, result) in enumerate(answer.results):
            # Records that are just the block's lines need not be sent back.
            if records.texts == task.block.lines:
                answer.results[index] = replace(records, texts=[]), result
        return answer


def _has_doubled(parts: list[Block]) -> bool:
    """Whether to try a long record again. Doubling keeps the number of tries small."""
    return sum(len(part.data) for part in parts) >= 2 * len(parts[0].data)
