"""How close texts are to a query in meaning. Whenever that cannot be told at once, it is not."""

import asyncio
import importlib.util
import json
import logging
import math
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import suppress

from config.clock import MINUTE, Clock
from config.ids import derived_id
from config.settings import MemorySettings
from runtime.models.metering import Meter
from runtime.search.embedders import Local, Remote
from runtime.search.index import Index

log = logging.getLogger(__name__)

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_BATCH = 64
_WITHIN = 10  # seconds for one batch
_REST = 5 * MINUTE  # after a failure


class Meaning:
    def __init__(
        self, settings: MemorySettings, index: Index, clock: Clock, meter: Meter | None = None
    ) -> None:
        self._settings, self._index, self._clock, self._meter = settings, index, clock, meter
        self._name = settings.embedding_model or DEFAULT_MODEL
        self._embedder: Local | Remote | None = None
        self._loading = asyncio.Lock()
        self._resting_until = -math.inf
        self._download: threading.Thread | None = None
        self.failure = ""  # the latest; not its message, which may quote a key

    @property
    def is_installed(self) -> bool:
        needs = {"auto": ("numpy", "onnxruntime", "tokenizers"), "openai": ("numpy",)}
        modules = needs.get(self._settings.embeddings)
        return bool(modules and all(map(importlib.util.find_spec, modules)))

    def download(self) -> None:
        """Blocks."""
        if self._settings.embeddings == "auto":
            self._embedder = Local(self._name, download=True)

    async def closeness(self, query: str, texts: Sequence[str], fresh: int) -> list[float] | None:
        """In standard deviations. Up to `fresh` new texts are embedded, the last ones first."""
        if not texts or self._clock.monotonic() < self._resting_until or not self.is_installed:
            return None
        try:
            embedder = await self._loaded()
            async with self._clock.timeout(_WITHIN):
                (asked,) = await embedder.embed([query])
            keys = [_key(embedder.name, text) for text in texts]
            known = await self._index.run(lambda db: _stored(db, keys))
            new = [(k, t) for k, t in dict(zip(keys, texts, strict=True)).items() if k not in known]
            new = new[-fresh:]
            for at in range(0, len(new), _BATCH):
                known |= await self._embed(embedder, dict(new[at : at + _BATCH]))
            return await asyncio.to_thread(_deviations, asked, [known.get(key) for key in keys])
        except Exception as error:  # noqa: BLE001 (models fail in many ways, and words still work)
            self.failure = f"{type(error).__name__} {getattr(error, 'status', '')}".strip()
            log.info("Searching by words alone for now: no embeddings (%s)", self.failure)
            self._resting_until = self._clock.monotonic() + _REST
            return None

    def forget(self, db: sqlite3.Connection, texts: Sequence[str]) -> None:
        name = Remote(self._settings).name if self._settings.embeddings == "openai" else self._name
        db.executemany("DELETE FROM vectors WHERE id = ?", [(_key(name, text),) for text in texts])

    async def _loaded(self) -> Local | Remote:
        async with self._loading:
            if not self._embedder and self._settings.embeddings == "openai":
                self._embedder = Remote(self._settings, self._meter)
            elif not self._embedder:
                try:
                    self._embedder = await asyncio.to_thread(Local, self._name, download=False)
                except FileNotFoundError:
                    self._download_meanwhile()
                    raise
        assert self._embedder
        return self._embedder

    def _download_meanwhile(self) -> None:
        def quietly() -> None:
            with suppress(Exception):  # the next search that finds no model tries again
                self.download()
                self._resting_until = -math.inf

        if not (self._download and self._download.is_alive()):
            self._download = threading.Thread(target=quietly, daemon=True)  # no reason not to exit
            self._download.start()

    async def _embed(self, embedder: Local | Remote, texts: dict[str, str]) -> dict[str, bytes]:
        import numpy

        async with self._clock.timeout(_WITHIN):
            vectors = numpy.array(await embedder.embed(list(texts.values())), dtype=numpy.float32)
        vectors /= numpy.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
        rows = {k: v.astype(numpy.float16).tobytes() for k, v in zip(texts, vectors, strict=True)}
        insert = "INSERT OR REPLACE INTO vectors VALUES (?, ?)"
        await self._index.run(lambda db: db.executemany(insert, rows.items()))
        return rows


def _key(model: str, text: str) -> str:
    return derived_id(model, text)


def _stored(db: sqlite3.Connection, keys: list[str]) -> dict[str, bytes]:
    query = "SELECT id, vector FROM vectors WHERE id IN (SELECT value FROM json_each(?))"
    return dict(db.execute(query, (json.dumps(keys),)))


def _deviations(asked: list[float], stored: list[bytes | None]) -> list[float]:
    """A text without a vector counts as average."""
    import numpy

    present = b"".join(filter(None, stored))
    matrix = numpy.frombuffer(present, dtype=numpy.float16).reshape(-1, len(asked))
    scores = matrix.astype(numpy.float32) @ (numpy.array(asked) / numpy.linalg.norm(asked))
    # Among few texts the mean says little, so both it and the spread lean on typical values.
    mean = (scores.sum() + 5 * 0.1) / (len(scores) + 5)
    each = iter(((scores - mean) / max(float(scores.std()), 0.08)).tolist())
    return [next(each) if vector else 0.0 for vector in stored]
