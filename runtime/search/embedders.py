"""Text as vectors, from a local ONNX model or an OpenAI-compatible server."""

import asyncio
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import aiohttp

from config.settings import Endpoint, MemorySettings
from runtime.messages import Usage
from runtime.models.metering import Meter
from runtime.models.outgoing import CHARS_PER_TOKEN

Vectors = list[list[float]]

_FILES = ("onnx/model_quantized.onnx", "tokenizer.json")
_MAX_TOKENS, _MAX_CHARACTERS = 256, 2_000


class Remote:
    def __init__(self, settings: MemorySettings, meter: Meter | None = None) -> None:
        self._meter = meter
        self.name = settings.embedding_model or "text-embedding-3-small"
        self._url = f"{(settings.base_url or 'https://api.openai.com/v1').rstrip('/')}/embeddings"
        own = settings.api_key.get_secret_value() if settings.api_key else None
        key = own or (None if settings.base_url else os.environ.get("OPENAI_API_KEY"))
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

    async def embed(self, texts: Sequence[str]) -> Vectors:
        inputs = [text[:_MAX_CHARACTERS] or "-" for text in texts]
        if not self._meter:
            return (await self._ask(inputs))[0]
        cost, size = await asyncio.to_thread(self._cost), len("".join(inputs).encode())

        def priced(tokens: int) -> Usage:
            return Usage(input=tokens, usd=cost(Usage(input=tokens)))

        async with self._meter.call(f"openai/{self.name}", lambda: priced(size)) as charge:
            vectors, tokens = await self._ask(inputs)
            charge.usage = priced(tokens or size // CHARS_PER_TOKEN)
        return vectors

    async def _ask(self, inputs: list[str]) -> tuple[Vectors, int | None]:
        body = {"model": self.name, "input": inputs}
        async with aiohttp.request("POST", self._url, json=body, headers=self._headers) as response:
            response.raise_for_status()
            answer = await response.json()
        rows = sorted(answer["data"], key=lambda row: row["index"])
        return [row["embedding"] for row in rows], (answer.get("usage") or {}).get("prompt_tokens")

    def _cost(self) -> Callable[[Usage], float | None]:
        from runtime.models.catalog import look_up

        return look_up(Endpoint(provider="openai", name=self.name), self._url).cost


class Local:
    """Making one blocks."""

    def __init__(self, name: str, *, download: bool) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        model, vocabulary = (_file(name, file, download) for file in _FILES)
        import onnxruntime
        from tokenizers import Tokenizer

        self.name = name
        self._tokenizer = Tokenizer.from_file(vocabulary)
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._tokenizer.no_padding()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        self._model = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    async def embed(self, texts: Sequence[str]) -> Vectors:
        return await asyncio.to_thread(lambda: [self._vector(text) for text in texts])

    def _vector(self, text: str) -> Any:
        """One at a time: a quantised model's results depend on what else is in its batch."""
        import numpy

        ids = numpy.array([self._tokenizer.encode(text[:_MAX_CHARACTERS]).ids], dtype=numpy.int64)
        given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        wanted = {each.name: given[each.name] for each in self._model.get_inputs()}
        return self._model.run(None, wanted)[0][0].mean(axis=0).tolist()


def _file(model: str, file: str, download: bool) -> str:
    if (folder := Path(model).expanduser()).is_dir():
        choices = (folder / file, folder / Path(file).name, folder / f"model{Path(file).suffix}")
        return str(next(filter(Path.exists, choices), choices[0]))
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download(model, file, local_files_only=not download))
