import shutil
import types

import huggingface_hub
import psutil
import pytest
import tokenizers
import transformers as hf

from shaping import ShapingError
from shaping.judges import cache, model_files, other_models
from shaping.judges.cache import LabelCache
from shaping.judges.local_model import LocalModel
from shaping.judges.other_models import Similarity, Verdicts

SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1}
T5_SIZES = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}


def tiny(folder, kind, tokenizer=True):
    labels = {0: "entailment", 1: "neutral"}
    config = hf.BertConfig(vocab_size=8, id2label=labels, max_position_embeddings=32, **SIZES)
    if kind is hf.T5ForConditionalGeneration:
        config = hf.T5Config(vocab_size=8, decoder_start_token_id=0, **T5_SIZES)
    kind(config).save_pretrained(folder)
    if tokenizer:
        words = {word: i for i, word in enumerate(["[PAD]", "[UNK]", "yes", "no", "go"])}
        inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "[UNK]"))
        inner.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        hf.PreTrainedTokenizerFast(tokenizer_object=inner, pad_token="[PAD]").save_pretrained(
            folder
        )
    return str(folder)


@pytest.mark.parametrize(
    ("judge", "kind"),
    [
        (LocalModel, "BertForSequenceClassification"),
        (Verdicts, "T5ForConditionalGeneration"),
        (Similarity, "BertModel"),
    ],
)
def test_a_folder_without_its_tokenizer_is_refused(judge, kind, tmp_path):
    with pytest.raises(OSError, match="has no tokenizer"):
        judge(tiny(tmp_path, getattr(hf, kind), tokenizer=False), offline=True)


def test_weights_that_would_be_random_are_refused(tmp_path):
    with pytest.raises(OSError, match=r"lacks 2 of its weights, such as classifier\.bias"):
        LocalModel(tiny(tmp_path, hf.BertModel), offline=True)
    encoder = Similarity(str(tmp_path), offline=True)
    embedded, embed = [], encoder.embed
    encoder.embed = lambda texts: embedded.extend(texts) or embed(texts)
    encoder("go", ["no " * 500 + "yes"])
    assert any(text.endswith("no yes") for text in embedded)
    with pytest.raises(ShapingError, match="reads 32 tokens"):
        encoder.embed("go " * 33)
    hf.AutoConfig.from_pretrained(tmp_path, num_hidden_layers=2).save_pretrained(tmp_path)
    with pytest.raises(OSError, match=r"such as encoder\.layer\.1"):
        Similarity(str(tmp_path), offline=True)


def test_an_account_is_read_to_its_end_or_refused(tmp_path, monkeypatch):
    judge = Verdicts(tiny(tmp_path, hf.T5ForConditionalGeneration), offline=True)
    lengths = []
    monkeypatch.setattr(
        judge._reader, "_run", lambda b: [lengths.append(len(b[0]["input_ids"])) or 0]
    )
    judge("go", ["go " * 1000, "go " * 1500])
    assert lengths[1] - lengths[0] == 500
    with pytest.raises(ShapingError, match="Judge with a server"):
        judge("go", ["go " * other_models.MAX_QUESTION])


@pytest.mark.parametrize(("main", "adopts"), [(None, True), ("pinned", True), ("later", False)])
def test_a_models_name_holds_its_commit(main, adopts, monkeypatch):
    monkeypatch.setattr(model_files, "PINNED", {"a/b": "pinned"})
    found = {"a/b": main, "c/d": "abc"}
    monkeypatch.setattr(
        huggingface_hub,
        "try_to_load_from_cache",
        lambda name, file: found.get(name) and f"/snapshots/{found[name]}/{file}",
    )
    assert model_files.versions("a/b + c/d") == (
        "a/b@pinned+c/d@abc",
        "a/b+c/d" if adopts else None,
    )


def test_labels_without_a_commit_go_to_the_first_weights_that_ask(tmp_path):
    LabelCache(tmp_path / "l.sqlite", "m", "p", "g").put({"a": 0.9})
    found = [LabelCache(tmp_path / "l.sqlite", f"m@{v}", "p", "g", "m").get("a") for v in (1, 2, 1)]
    assert found == [{"a": 0.9}, {}, {"a": 0.9}]


def test_machines_on_a_network_file_system_share_labels_but_no_file(tmp_path, monkeypatch):
    def on(host):
        monkeypatch.setattr(cache.socket, "gethostname", lambda: host)
        return LabelCache(path, "m", "p", "g")

    path = tmp_path / "labels.sqlite"
    on("before").put({"a": 0.1})
    before = path.read_bytes()
    shutil.copy(__file__, tmp_path / "labels@damaged.sqlite")
    mounts = {"/": "ext4", str(tmp_path.resolve()): "nfs4"}
    partitions = [types.SimpleNamespace(mountpoint=m, fstype=kind) for m, kind in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: partitions)
    on("one").put({"b": 0.2})
    assert on("two").get("abc") == {"a": 0.1, "b": 0.2}
    assert (path.read_bytes(), len(list(tmp_path.iterdir()))) == (before, 4)
