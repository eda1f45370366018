"""From a Hugging Face model's weights to llama.cpp's GGUF format, at 8 bits.

llama.cpp's own converter knows far more models, but is in none of its packages.
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import huggingface_hub
import safetensors
import transformers

from shaping.storage import caching
from shaping.utils.errors import ShapingError, first_line

VERSION = 1  # of the conversion, by which its results are cached
_FAMILIES = {"llama": gguf.MODEL_ARCH.LLAMA, "smollm3": gguf.MODEL_ARCH.SMOLLM3}
_SPLITTERS = {49_152: "smollm", 128_256: "llama-bpe"}  # llama.cpp's names, by vocabulary size
_EIGHT_BITS = gguf.GGMLQuantizationType.Q8_0


def converted(model: str) -> Path:
    """Return the GGUF file of a model's name or folder. It is made once, and kept in the cache."""
    config = transformers.AutoConfig.from_pretrained(_files(model, "config.json"))
    is_plain = getattr(config, "rope_parameters", {}).get("rope_type") == "default"
    if not (config.model_type in _FAMILIES and config.vocab_size in _SPLITTERS and is_plain):
        raise ShapingError(
            f"{model} cannot be converted here, as SmolLM2, SmolLM3 and Llama 3 can. Download a "
            "GGUF file of it, and set model to that file."
        )
    folder = _files(model, "*.json", "*.jinja", "*.safetensors")
    weights = sorted(folder.glob("*.safetensors"))
    if not weights:
        raise ShapingError(f"{model} has no weights in the safetensors format. Name a GGUF file.")
    recipe = [VERSION, *([str(file.resolve()), file.stat().st_mtime_ns] for file in weights)]
    path = Path(f"{caching.path_of('models', Path(model).name, recipe)}.gguf")
    with caching.making(path):
        if not path.exists():
            print(f"Converting {model}, once, to {path}", file=sys.stderr)
            _write(partial := path.with_suffix(".partial"), config, folder, weights)
            partial.replace(path)
    return path


def _files(model: str, *patterns: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    try:
        return Path(huggingface_hub.snapshot_download(model, allow_patterns=list(patterns)))
    except (OSError, ValueError) as error:
        raise ShapingError(
            f"{model!r} could not be downloaded ({first_line(error)}). Check its name, and the "
            "connection to huggingface.co."
        ) from error


def _write(path: Path, config: Any, folder: Path, weights: list[Path]) -> None:
    family = _FAMILIES[config.model_type]
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[family])
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    _add_vocabulary(writer, folder, config.vocab_size)

    names = gguf.get_tensor_name_map(family, config.num_hidden_layers)
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for file in weights:
        with safetensors.safe_open(file, "pt") as tensors:
            for name in tensors.offset_keys():
                x = tensors.get_tensor(name).float().numpy()
                if count := heads.get(name.split(".")[-2]):
                    # A rotary embedding pairs neighbours in llama.cpp, and halves in transformers.
                    x = x.reshape(count, 2, -1, x.shape[1]).swapaxes(1, 2).reshape(x.shape)
                kind = _EIGHT_BITS if x.ndim == 2 else gguf.GGMLQuantizationType.F32
                own_name = names.get_name(name, [".weight"]) or name
                writer.add_tensor(own_name, gguf.quantize(x, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    stored = json.loads((folder / "tokenizer.json").read_text("utf-8"))
    tokens = {i: (text, gguf.TokenType.NORMAL) for text, i in stored["model"]["vocab"].items()}
    for added in stored["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = added["content"], kind
    texts, kinds = zip(*(tokens[i] for i in range(size)), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_SPLITTERS[size])
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    special = gguf.SpecialVocab(folder, load_merges=True)
    special.add_special_token.setdefault("bos", False)  # a chat template writes its own
    special.add_to_gguf(writer, quiet=True)
