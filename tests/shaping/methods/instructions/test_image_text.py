import numpy as np
import pytest

import shaping
from envs import catalog
from shaping.methods.instructions import image_text


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """A tiny CLIP with random weights, saved as transformers saves any."""
    import transformers

    folder = tmp_path_factory.mktemp("clip")
    letters = [c + end for c in "abcdefghijklmnopqrstuvwxyz" for end in ("", "</w>")]
    words = {word: i for i, word in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    tiny = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    text = {"vocab_size": 54, "bos_token_id": 52, "eos_token_id": 53, "max_position_embeddings": 24}
    config = transformers.CLIPConfig(
        text_config=tiny | text, vision_config=tiny | {"image_size": 16, "patch_size": 8}
    )
    transformers.set_seed(0)
    transformers.CLIPModel(config).save_pretrained(folder)
    images = transformers.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    transformers.CLIPProcessor(images, transformers.CLIPTokenizer(words, [])).save_pretrained(
        folder
    )
    return str(folder)


def test_the_potential_is_the_models_own_cosine(clip):
    import transformers

    method = shaping.make("goal_similarity", variant="image", encoder=clip)
    env = shaping.wrap(catalog.make("Gallery-v0"), method, gamma=0.9)
    first, (second, reward, *_) = env.reset(seed=0)[0], env.step(1)
    inputs = transformers.AutoProcessor.from_pretrained(clip)(
        text=first["mission"], images=[first["image"], second["image"]], return_tensors="pt"
    )
    model = transformers.AutoModel.from_pretrained(clip)
    cosines = (model(**inputs).logits_per_text[0] / model.logit_scale.exp()).tolist()
    assert reward == pytest.approx(0.9 * cosines[1] - cosines[0], abs=1e-5)


def test_an_image_may_have_its_colours_first(clip):
    image = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
    first = image_text.embed_image(clip, {"pixels": image.transpose(2, 0, 1), "t": 1})
    assert np.array_equal(first, image_text.embed_image(clip, image))


def test_a_long_text_and_a_folder_without_a_model_are_refused(clip, tmp_path):
    with pytest.raises(shaping.ShapingError, match=r"reads 24 tokens.*Shorten it"):
        image_text.embed_text(clip, "go " * 30)
    with pytest.raises(shaping.ShapingError, match="Name a CLIP or SigLIP model"):
        image_text.embed_text(str(tmp_path), "go")
