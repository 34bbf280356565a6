"""Turn a Llama-family checkpoint in safetensors into a quantised GGUF file, with no PyTorch."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from snaffle.errors import InputError

Quant = gguf.GGMLQuantizationType
# Four bits a weight cost a smaller model too much, and it is quick enough at eight.
LEAST_WEIGHTS_FOR_FOUR_BITS = 1_000_000_000
DTYPES = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
USE_GGUF = "Give local: a GGUF file, or a Hugging Face repository that holds one."


def convert(source: Path, target: Path, advance: Callable[[int, int], None]) -> None:
    """Write `target` whole or not at all. `advance` hears how many tensors are done, and of how many."""
    config = _read_json(source / "config.json")
    if config.get("architectures") != ["LlamaForCausalLM"] or config.get("rope_scaling"):
        raise InputError(f"{source}: snaffle converts only LlamaForCausalLM without rope scaling. {USE_GGUF}")
    tensors = {name: raw for file in sorted(source.glob("*.safetensors")) for name, raw in _tensors(file)}
    if not tensors:
        raise InputError(f"{source} holds no safetensors weights. {USE_GGUF}")

    partial = target.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama", use_temp_file=True)
    _describe_shape(writer, config)
    _describe_tokenizer(writer, source, config)
    large = sum(raw.size for raw in tensors.values()) >= LEAST_WEIGHTS_FOR_FOUR_BITS
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for done, (name, raw) in enumerate(tensors.items(), 1):
        if gguf_name := names.get_name(name, try_suffixes=(".weight", ".bias")):
            weights = _arranged(gguf_name, _widened(raw), config)
            quant = Quant.F32 if weights.ndim == 1 else Quant.Q4_0 if large and "blk." in gguf_name else Quant.Q8_0
            writer.add_tensor(gguf_name, gguf.quantize(weights, quant), raw_dtype=quant)
        advance(done, len(tensors))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(target)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} can't be read ({error}). {USE_GGUF}") from error


def _tensors(file: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    # The safetensors package can't hand bfloat16 to numpy.
    try:
        data = np.memmap(file, mode="r")
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        for name, entry in json.loads(data[8:start].tobytes()).items():
            if name != "__metadata__":
                first, last = entry["data_offsets"]
                yield name, data[start + first : start + last].view(DTYPES[entry["dtype"]]).reshape(entry["shape"])
    except (ValueError, KeyError) as error:
        raise InputError(f"{file} is cut off or holds no plain weights ({error}). Download it again.") from error


def _widened(raw: NDArray[Any]) -> NDArray[np.float32]:
    if raw.dtype == np.uint16:  # bfloat16 is the top half of a float32
        return (raw.astype(np.uint32) << 16).view(np.float32)
    return raw.astype(np.float32)


def _arranged(name: str, weights: NDArray[np.float32], config: dict[str, Any]) -> NDArray[np.float32]:
    """Weights in llama.cpp's order. It rotates neighbouring rows of a head, where Transformers rotates halves."""
    if ".attn_q." in name:
        heads = config["num_attention_heads"]
    elif ".attn_k." in name:
        heads = config["num_key_value_heads"]
    else:
        return weights
    return weights.reshape(heads, 2, -1, *weights.shape[1:]).swapaxes(1, 2).reshape(weights.shape)


def _describe_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_theta", 10_000))
    writer.add_vocab_size(config["vocab_size"])


def _describe_tokenizer(writer: gguf.GGUFWriter, source: Path, config: dict[str, Any]) -> None:
    tokenizer = _read_json(source / "tokenizer.json")
    steps = [step["type"] for step in (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])]
    if steps != ["Digits", "ByteLevel"]:
        raise InputError(f"{source}: snaffle converts only tokenizers of the SmolLM family. {USE_GGUF}")
    tokens = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    tokens |= {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    numbers = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens.get(number, f"[PAD{number}]") for number in numbers])
    writer.add_token_types([gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in numbers])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)
