"""The real models that the tests speak and listen with."""

import json
import shutil
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

_CACHE = Path(__file__).parents[1] / ".pytest_cache" / "whisper-tiny"


def whisper_tiny():
    """Its folder, for faster-whisper. The usual converter would need a gigabyte of PyTorch."""
    if not _CACHE.exists():
        _convert(draft := _CACHE.with_suffix(".draft"))
        draft.rename(_CACHE)
    return _CACHE


def steady_voice(path):
    """A Piper voice without its random variation."""
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json"))
    settings = json.loads(Path(config).read_text())
    settings["inference"] |= {"noise_scale": 0, "noise_w": 0}
    path.symlink_to(model)
    Path(f"{path}.json").write_text(json.dumps(settings))


def _convert(folder):
    from ctranslate2.specs import WhisperSpec

    def file(name):
        return Path(hf_hub_download("openai/whisper-tiny", name))

    weights, spec = _tensors(file("model.safetensors")), WhisperSpec(4, 6, 4, 6)

    def linear(target, *names):
        target.weight = np.concatenate([weights[f"{name}.weight"] for name in names])
        no_bias = np.zeros(len(target.weight) // len(names), np.float32)
        target.bias = np.concatenate([weights.get(f"{name}.bias", no_bias) for name in names])

    def norm(target, name):
        target.gamma, target.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def attention(target, name, *groups):
        norm(target.layer_norm, f"{name}_layer_norm")
        for each, group in zip(target.linear, (*groups, ["out"]), strict=True):
            linear(each, *(f"{name}.{part}_proj" for part in group))

    for side in ("encoder", "decoder"):
        half = getattr(spec, side)
        half.position_encodings.encodings = weights[f"{side}.embed_positions.weight"]
        norm(half.layer_norm, f"{side}.layer_norm")
        for number, layer in enumerate(half.layer):
            name = f"{side}.layers.{number}"
            attention(layer.self_attention, f"{name}.self_attn", "qkv")
            if side == "decoder":
                attention(layer.attention, f"{name}.encoder_attn", "q", "kv")
            norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
            linear(layer.ffn.linear_0, f"{name}.fc1")
            linear(layer.ffn.linear_1, f"{name}.fc2")
    linear(spec.encoder.conv1, "encoder.conv1")
    linear(spec.encoder.conv2, "encoder.conv2")
    embeddings = weights["decoder.embed_tokens.weight"]
    spec.decoder.embeddings.weight, spec.decoder.projection.weight = embeddings, embeddings.copy()

    tokenizer = json.loads(file("tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"] | {t["content"]: t["id"] for t in tokenizer["added_tokens"]}
    spec.register_vocabulary(sorted(ids, key=ids.get))
    generation = json.loads(file("generation_config.json").read_text())
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation["lang_to_id"].values())
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.validate()
    spec.optimize("int8")
    folder.mkdir(parents=True, exist_ok=True)
    spec.save(str(folder))
    shutil.copy(file("tokenizer.json"), folder)


def _tensors(file):
    data = bytearray(file.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    listed = {name: t for name, t in json.loads(data[8:start]).items() if "shape" in t}
    return {
        name.removeprefix("model."): np.frombuffer(
            data, np.float32, int(np.prod(t["shape"])), start + t["data_offsets"][0]
        ).reshape(t["shape"])
        for name, t in listed.items()
    }
