"""A study's folder. Every file appears whole or not at all, so many processes can share it."""

import json
import os
import re
import uuid
import zipfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import reduce
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from jaxenc.errors import InputError
from jaxenc.studies.chunks import Chunk
from jaxenc.studies.tally import Tally

FORMAT = 1
OWN_FILES = MANIFEST, SUMMARY, REPLICATES = "study.json", "summary.csv", "replicates.parquet"
PARTIAL = ".partial-"
CHUNK_NAME = re.compile(r"([0-9a-f]{16})-(\d+)-(\d+)\.npz")
DAMAGE = OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile, pl.exceptions.PolarsError


class Folder:
    def __init__(
        self, path: Path, identity: dict[str, Any], cells: Collection[str], detailed: bool
    ):
        """With `detailed`, a chunk counts only if its replicates' own results are there too."""
        self.path, self._detailed = path, detailed
        self._sound: set[Chunk] = set()
        manifest = path / MANIFEST
        wanted = {"format": FORMAT, **identity}
        try:
            path.mkdir(parents=True, exist_ok=True)
            others = [name for name in os.listdir(path) if not name.startswith(PARTIAL)]
        except OSError as error:
            raise InputError(f"Cannot use {str(path)!r} as a folder: {error.strerror}.") from None
        if not manifest.exists():
            if others:
                raise self._refusal(f"holds files, such as {min(others)!r}, that are not a study's")
            self.save_text(MANIFEST, json.dumps(wanted, indent=2))
        self._require_same(manifest, wanted)
        (path / "chunks").mkdir(exist_ok=True)
        if (held := self._listing()) and held.keys().isdisjoint(cells):
            raise self._refusal("holds a different study: none of its cells is in this one")

    def finished(self, cells: Iterable[str], replicates: int) -> dict[str, list[Chunk]]:
        """For each cell, sound chunks that do not overlap, in order."""
        held = self._listing()
        chosen: dict[str, list[Chunk]] = {}
        for cell in cells:
            chosen[cell], reached = [], 0
            for chunk in sorted(held[cell], key=lambda chunk: (chunk.start, -chunk.stop)):
                if reached <= chunk.start < chunk.stop <= replicates and self._is_sound(chunk):
                    chosen[cell].append(chunk)
                    reached = chunk.stop
        return chosen

    def save(self, chunk: Chunk, tally: Tally, details: bytes) -> None:
        if details:
            self.write(self.file(chunk, "parquet"), lambda file: file.write(details))
        self.write(self.file(chunk), lambda file: np.savez(file, **tally._asdict()))
        self._sound.add(chunk)

    def save_text(self, name: str, text: str) -> None:
        self.write(self.path / name, lambda file: file.write(text.encode()))

    def total(self, chunks: Iterable[Chunk]) -> Tally:
        return reduce(Tally.merge, map(self._load, chunks))

    def file(self, chunk: Chunk, suffix: str = "npz") -> Path:
        return self.path / "chunks" / f"{chunk.cell}-{chunk.start}-{chunk.stop}.{suffix}"

    def write(self, target: Path, fill: Callable[[BinaryIO], object]) -> None:
        partial = self.path / f"{PARTIAL}{uuid.uuid4().hex}"
        try:
            with partial.open("wb") as file:
                fill(file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        except OSError as error:
            raise OSError(
                error.errno,
                f"Cannot write {str(target)!r}: {error.strerror or error}. Finished chunks are "
                "kept; run the study again to resume it.",
            ) from None
        finally:
            partial.unlink(missing_ok=True)

    def _listing(self) -> dict[str, list[Chunk]]:
        held = defaultdict(list)
        for name in os.listdir(self.path / "chunks"):
            if match := CHUNK_NAME.fullmatch(name):
                held[match[1]].append(Chunk(match[1], int(match[2]), int(match[3])))
        return held

    def _load(self, chunk: Chunk) -> Tally:
        with self.file(chunk).open("rb") as file, np.load(file) as arrays:
            return Tally(*(arrays[name] for name in Tally._fields))

    def _is_sound(self, chunk: Chunk) -> bool:
        """A damaged chunk, as from a copy that was cut short, is done again."""
        if chunk not in self._sound:
            try:
                self._load(chunk)
                if self._detailed:
                    pl.read_parquet_schema(self.file(chunk, "parquet"))
            except DAMAGE:
                return False
            self._sound.add(chunk)
        return True

    def _require_same(self, manifest: Path, wanted: dict[str, Any]) -> None:
        try:
            found = dict(json.loads(manifest.read_bytes()))
        except (OSError, ValueError, TypeError):
            raise self._refusal("has a study.json that jaxenc cannot read") from None
        for key, value in wanted.items():
            if json.dumps(found.get(key)) != json.dumps(value):
                difference = f"its {key} is {found.get(key)!r}, not {value!r}"
                raise self._refusal(f"holds a different study: {difference}")

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            f"The folder {str(self.path)!r} {reason}. It was left untouched; choose another."
        )
