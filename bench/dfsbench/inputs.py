"""Seeded and real inputs, each with the check of a job's output."""

import os
import shutil
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from .processes import BenchError
from .systems.dfs import REPOSITORY

VOCABULARY = 100_000
WORDS_PER_LINE = 12
RECORD_BYTES, KEY_BYTES = 100, 10
RECORDS_AT_ONCE = 200_000


@dataclass(frozen=True)
class JobInput:
    path: Path
    check: Callable[[IO[bytes]], None]  # Takes the output's parts, end to end.


class Inputs:
    """Each is made when it is first asked for, so that all systems get the same bytes."""

    def __init__(self, directory: Path, seed: int) -> None:
        self._directory = directory
        self._seed = seed
        self.random = cache(self._random)
        self.text = cache(self._text)
        self.real_text = cache(self._real_text)
        self.records = cache(self._records)
        self.tree = cache(self._tree)
        self.source_tree = cache(self._source_tree)

    def _generator(self) -> Any:
        return np.random.default_rng(self._seed)

    def _random(self, size: int) -> Path:
        path, bits = self._directory / f"random-{size}", self._generator().bit_generator
        with open(path, "wb") as file:
            while file.tell() < size:
                file.write(bits.random_raw(2**20))
            file.truncate(size)
        return path

    def _text(self, size: int) -> JobInput:
        """Lines of words of 3 to 10 letters, in which the word of rank r has the weight 1/r."""
        path, random = self._directory / f"text-{size}", self._generator()
        padded = _letters(random, VOCABULARY, 11)
        padded[np.arange(11) >= random.integers(3, 11, (VOCABULARY, 1))] = 0
        words = [bytes(row).rstrip(b"\0") for row in padded]
        padded[:, -1] = ord(" ")
        zipf = _zipf(random)
        tally: Any = np.zeros(VOCABULARY, np.int64)
        with open(path, "wb") as file:
            while file.tell() < size:
                ranks = zipf(WORDS_PER_LINE * min(20_000, size // 100 + 1))
                tally += np.bincount(ranks, minlength=VOCABULARY)
                piece = padded.take(ranks, axis=0)
                piece[WORDS_PER_LINE - 1 :: WORDS_PER_LINE, -1] = ord("\n")
                file.write(piece.tobytes().translate(None, b"\0"))
        counts: Counter[bytes] = Counter()
        for word, count in zip(words, tally.tolist(), strict=True):
            counts[word] += count  # Short words come up more than once.
        return JobInput(path, partial(check_counts, +counts))

    def _real_text(self, size: int) -> JobInput:
        """The sources and manuals of our dependencies, repeated if they are too few."""
        path, counts = self._directory / f"real-text-{size}", Counter[bytes]()
        # The engines differ over what white space is, so only one kind of it is left.
        to_spaces = bytes.maketrans(b"\t\v\f\r", b"    ")
        texts = (text for text in _crate_texts() if text.isascii() and b"\0" not in text)
        with open(path, "wb") as file:
            while file.tell() < size:
                text = next(texts).translate(to_spaces) + b"\n"
                counts.update(text.split())
                file.write(text)
        return JobInput(path, partial(check_counts, counts))

    def _records(self, size: int, is_skewed: bool = False) -> JobInput:
        """Lines of 100 bytes: a key of ten letters, a tab and 88 more. Skewed keys follow Zipf."""
        path, random = self._directory / f"records-{size}-{is_skewed}", self._generator()
        keys, zipf, checksum = _letters(random, VOCABULARY, KEY_BYTES), _zipf(random), 0
        with open(path, "wb") as file:
            while count := min(RECORDS_AT_ONCE, (size - file.tell()) // RECORD_BYTES):
                records = _letters(random, count, RECORD_BYTES)
                records[:, KEY_BYTES], records[:, -1] = ord("\t"), ord("\n")
                if is_skewed:
                    records[:, :KEY_BYTES] = keys[zipf(count)]
                checksum += _sum_of_hashes(records)
                file.write(records)
        return JobInput(path, partial(check_sorted, checksum))

    def _tree(self, files: int) -> JobInput:
        """Files of 4 KiB of text, a hundred to a directory."""
        top, counts = self._directory / f"tree-{files}", Counter[bytes]()
        with open(self.text(files * 4096).path, "rb") as source:
            for number in range(files):
                path, text = top / f"d{number // 100}/f{number}", source.read(4096)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(text)
                counts.update(text.split())
        return JobInput(top, partial(check_counts, counts))

    def _source_tree(self, *names: str) -> Path:
        top = self._directory / "sources"
        for crate in _crates(names):
            shutil.copytree(crate, top / crate.name, dirs_exist_ok=True)
        return top


def check_counts(expected: Counter[bytes], output: IO[bytes]) -> None:
    lines = sorted(output.read().split(b"\n")[:-1])
    if lines != sorted(b"%s\t%d" % pair for pair in expected.items()):
        raise BenchError(f"wrong counts, in {len(lines)} lines for {len(expected)} words")


def check_sorted(checksum: int, output: IO[bytes]) -> None:
    last = b""
    while piece := output.read(RECORDS_AT_ONCE * RECORD_BYTES):
        if len(piece) % RECORD_BYTES:
            raise BenchError("the output ends within a record")
        records = np.frombuffer(piece, np.uint8).reshape(-1, RECORD_BYTES)
        keys = records[:, :KEY_BYTES].copy().view(f"S{KEY_BYTES}").ravel()
        if keys[0] < last or (keys[1:] < keys[:-1]).any():
            raise BenchError("the output is not sorted")
        last, checksum = keys[-1], checksum - _sum_of_hashes(records)
    if checksum % 2**64:
        raise BenchError("records were lost, repeated or changed")


def _sum_of_hashes(records: Any) -> int:
    """The order of the records does not change it, and that of the bytes in one does."""
    weights = np.random.default_rng(0).integers(0, 2**31, RECORD_BYTES // 4, np.uint32) * 2 + 1
    hashes = (records.view(np.uint32) @ weights).astype(np.uint64)
    return int((hashes * hashes).sum())


def _letters(random: Any, rows: int, columns: int) -> Any:
    return random.integers(ord("a"), ord("z") + 1, (rows, columns), np.uint8)


def _zipf(random: Any) -> Callable[[int], Any]:
    """Draws ranks from a table that has each of them as often as its weight says."""
    repeats = np.rint(2 * VOCABULARY / np.arange(1, VOCABULARY + 1)).astype(int)
    table: Any = np.repeat(np.arange(VOCABULARY, dtype=np.int32), repeats)
    return lambda count: table[random.integers(0, len(table), count)]


def _crates(names: tuple[str, ...] = ()) -> list[Path]:
    """Where Cargo has unpacked those of Cargo.lock: the named ones, or all."""
    sources = Path(os.environ.get("CARGO_HOME", "~/.cargo")).expanduser() / "registry/src"
    locked = tomllib.loads((REPOSITORY / "Cargo.lock").read_text())["package"]
    wanted = [
        f"*/{it['name']}-{it['version']}" for it in locked if it["name"] in names or not names
    ]
    crates = [path for pattern in wanted for path in sorted(sources.glob(pattern))[:1]]
    if not crates:
        raise BenchError(f"{sources}: our dependencies are not there; run `cargo build --release`")
    return crates


def _crate_texts() -> Iterator[bytes]:
    crates = _crates()
    while True:
        for crate in crates:
            paths = sorted(path for path in crate.rglob("*") if path.suffix in (".rs", ".md", ".c"))
            yield from (path.read_bytes() for path in paths if path.is_file())
