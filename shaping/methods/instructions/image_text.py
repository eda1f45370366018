"""Images and texts as unit vectors of one pretrained model, such as CLIP or SigLIP."""

import functools
import logging
from typing import Any

import jax
import numpy as np

from shaping.core.words import text_of
from shaping.judges import model_files
from shaping.utils.errors import ShapingError, first_line, require_extra

DEFAULT_MODEL = "google/siglip-base-patch16-224"


def image_in(obs: Any) -> np.ndarray:
    """Return the one colour image of an observation, ``[H, W, 3]``."""
    images = [
        part
        for part in jax.tree.leaves(obs)
        if np.ndim(part) == 3 and part.dtype == np.uint8 and 3 in part.shape[::2]
    ]
    if len(images) != 1:
        raise ShapingError(
            f"The observation has {len(images)} colour images of bytes, and an image-text model "
            "needs one. Wrap the environment, for example in Gymnasium's AddRenderObservation."
        )
    return np.asarray(images[0] if images[0].shape[2] == 3 else images[0].transpose(1, 2, 0))


def embed_image(model: str, image: Any) -> np.ndarray:
    image = image_in(image)
    return _embed_image(model, image.shape, image.tobytes())


def embed_text(model: str, text: Any) -> np.ndarray:
    return _embed_text(model, text_of(text))


@functools.lru_cache(maxsize=1024)
def _embed_image(model: str, shape: tuple[int, ...], pixels: bytes) -> np.ndarray:
    return _unit(load(model).image(np.frombuffer(pixels, np.uint8).reshape(shape).copy()))


@functools.lru_cache(maxsize=2**14)
def _embed_text(model: str, text: str) -> np.ndarray:
    return _unit(load(model).text(text))


def _unit(vector: Any) -> np.ndarray:
    return np.asarray(vector / np.linalg.norm(vector), np.float32)


class ImageTextModel:
    def __init__(self, name: str, offline: bool = False) -> None:
        from transformers import AutoModel, AutoProcessor

        source = model_files.source(name, offline)
        self._network, report = AutoModel.from_pretrained(name, output_loading_info=True, **source)
        try:
            self._processor = AutoProcessor.from_pretrained(name, **source)
        except ValueError as error:  # which is how SigLIP's tokenizer says that a file is missing
            raise model_files.IncompleteModelError(first_line(error)) from error
        self._length = self._network.config.text_config.max_position_embeddings
        self._network.requires_grad_(False)
        model_files.require_weights(name, report["missing_keys"])
        model_files.require_vocabulary(name, self._processor.tokenizer)

    def image(self, image: np.ndarray) -> Any:
        read = self._processor.image_processor
        inputs = read(image, input_data_format="channels_last", return_tensors="pt")
        return self._network.get_image_features(**inputs).pooler_output[0].numpy()

    def text(self, text: str) -> Any:
        # SigLIP reads its last position, and was trained on texts that are padded to the end.
        padded = {"padding": "max_length", "max_length": self._length, "return_tensors": "pt"}
        tokens = self._processor.tokenizer(text, verbose=False, **padded)["input_ids"]
        if tokens.shape[1] > self._length:
            raise ShapingError(
                f"The image-text model reads {self._length} tokens, and {text[:60]!r}... has "
                "more. Shorten it."
            )
        return self._network.get_text_features(tokens).pooler_output[0].numpy()


@functools.cache
def load(name: str) -> ImageTextModel:
    require_extra("llm", "transformers", "sentencepiece")
    from shaping.judges import local_worker

    # SigLIP's config names CLIP's special tokens, which it never uses.
    logging.getLogger("transformers.configuration_utils").setLevel(logging.ERROR)
    try:
        model: ImageTextModel = local_worker.load(ImageTextModel, name)
    except Exception as error:  # the hub's client, transformers and torch each have their own
        raise ShapingError(
            f"Cannot load the image-text model {name!r} ({first_line(error)}). Name a CLIP or "
            "SigLIP model, or the folder of one."
        ) from error
    return model
