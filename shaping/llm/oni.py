"""ONI: online intrinsic rewards from a language model's feedback."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from pydantic import Field, StringConstraints

from shaping.contract import Metrics, Service, Shaper, Spec, State, Transition, Tree, static
from shaping.features import Feature, Source
from shaping.llm import captions
from shaping.llm.annotator import Annotator, default_load
from shaping.llm.cache import LabelCache, default_path
from shaping.llm.caption_networks import NETWORKS
from shaping.llm.captions import Caption
from shaping.llm.judges import HELPFUL, start_judge
from shaping.llm.labelling import Labelling, Labels
from shaping.llm.local_model import DEFAULT_MODEL
from shaping.moments import Moments
from shaping.preferences import bradley_terry_loss
from shaping.settings import Finite, Fraction, NonNegative, Positive, Size
from shaping.spaces import stack
from shaping.tables import Capacity, CountTable

Goal = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]


class ONI(Shaper):
    r"""ONI (Zheng, Henaff, Zhang, Grover and Amos, 2024). Its variants differ in ``f``.

    .. math:: b = w \, f(m') / N(m')^z

    ``m'`` is the caption after the action, and ``N`` counts it within the episode, this
    sighting included. The record is ``N``. An empty caption earns nothing.

    Attributes:
        goal: What the agent should do, in a sentence. It is all that the judge knows of the task.
        caption: A function from one observation to text, or the ``info`` key of that text.
        weight: ``w``.
        exponent: ``z``.
        judge: A Hugging Face model's name or folder, or a function of a goal and a caption that
            returns a score from 0 to 1.
        cache: The SQLite file of labels. By default one in the user's cache folder.
        synchronous: Wait for the judge after each rollout, which makes a run repeatable.
        judge_load: The share of one core that the judge's model may use while training goes on;
            1 never makes it rest. By default 1, or 0.25 on a machine with two cores.
        queue_size: The most captions that may wait for the judge.
        merge_numbers: Count captions that differ only in their numbers as one.
        capacity: Slots for an episode's distinct captions.
    """

    name: ClassVar[str] = "oni"

    goal: Goal = static(help="one sentence that tells the judge what the agent should do")
    caption: Source = static("caption")
    weight: Finite = 0.4
    exponent: NonNegative = 3.0
    judge: str | Callable[[str, str], float] = static(DEFAULT_MODEL)
    cache: Path | None = static(None)
    synchronous: bool = static(False)
    judge_load: Annotated[float, Field(gt=0, le=1)] | None = static(None)
    queue_size: Size = static(10_000)
    merge_numbers: bool = static(False)
    capacity: Capacity = static(2**12)

    def init_model(self, key: jax.Array) -> Tree:
        """Make the shared state behind ``f``."""
        raise NotImplementedError

    def helpfulness(self, model: Tree, caption: Caption) -> jax.Array:
        """Return ``f`` ``[B]``."""
        raise NotImplementedError

    def absorb(
        self, state: State, labels: Labels, new: Mapping[str, float], rng: np.random.Generator
    ) -> tuple[State, Metrics]:
        """On the host, between rollouts: bring ``f`` up to date with the labels."""
        raise NotImplementedError

    def features(self) -> Tree:
        features = {"caption": Feature(self.caption, captions.encode, at_reset="")}
        if self.merge_numbers:
            features["counted"] = Feature(self.caption, captions.key_without_numbers, at_reset="")
        return features

    def init(self, key: jax.Array, spec: Spec) -> State:
        return State(self.init_model(key), CountTable.create(self.capacity, spec.num_envs))

    def start_service(self, seed: int) -> Service:
        judge = start_judge(self.judge)
        try:
            path = self.cache.expanduser() if self.cache else default_path()
            cache = LabelCache(path, *judge.identity, self.goal) if judge.identity else None
        except BaseException:
            judge.close()
            raise
        load = self.judge_load or default_load()
        annotator = Annotator(judge, self.goal, cache, self.queue_size, self.synchronous, load)
        return Labelling(annotator, self.absorb, self.goal, seed)

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        counts, _ = state.episodic.clear(mask).add(_counted(features), mask)
        return state.replace(episodic=counts)

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        counts, sightings = state.episodic.add(_counted(transition.next_features), transition.valid)
        return state.replace(episodic=counts), sightings

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        caption = transition.next_features["caption"]
        f = jnp.where(caption.present, self.helpfulness(state.shared, caption), 0.0)
        return self.weight * f / record**self.exponent

    def diagnostics(self, state: State) -> Metrics:
        counts: CountTable = state.episodic
        return counts.diagnostics()


def _counted(features: Tree) -> Tree:
    return features.get("counted", features["caption"].key)


class Retrieval(ONI):
    """``f`` is 1 if the judge has called this very caption helpful, and 0 until then."""

    def init_model(self, key: jax.Array) -> Tree:
        return CountTable.create(2**19)

    def helpfulness(self, model: CountTable, caption: Caption) -> jax.Array:
        return model.contains(caption.key).astype(jnp.float32)

    def absorb(
        self, state: State, labels: Labels, new: Mapping[str, float], rng: np.random.Generator
    ) -> tuple[State, Metrics]:
        keys = [captions.encode(text).key for text, score in new.items() if score > HELPFUL]
        table, size = state.shared, 64  # one batch size, so one compilation
        for start in range(0, len(keys), size):
            part = keys[start : start + size]
            table = _insert(table, np.resize(part, (size, 2)))
        return state.replace(shared=table), {}

    def diagnostics(self, state: State) -> Metrics:
        return super().diagnostics(state) | {"label_overflows": state.shared.overflows}


@jax.jit(donate_argnums=0)
def _insert(table: CountTable, keys: jax.Array) -> CountTable:
    return table.add(keys, jnp.ones(len(keys), bool))[0]


class CaptionModel(struct.PyTreeNode):
    """A network ``s(m)`` in training.

    Attributes:
        trained: Whether it has seen a label. Until then its scores are noise, and earn nothing.
        moments: Of its scores on the captions that the agent meets (ranking only).
    """

    params: Tree
    optimizer: Tree
    trained: jax.Array
    moments: Moments


class Learned(ONI):
    """A variant whose ``f`` comes from a network, and so covers captions that were never judged.

    Attributes:
        network: ``"ngram"``, or the paper's ``"convolution"``, which wants a GPU.
        burst: Gradient steps whenever labels arrive, until there are ``burst_until`` labels.
            Otherwise there is one step a rollout.
    """

    network: Literal["ngram", "convolution"] = static("ngram")
    learning_rate: Positive = 1e-3
    batch_size: Annotated[int, Field(ge=2)] = static(128)
    burst: Size = static(32)
    burst_until: Size = static(25_000)

    def loss(self, outputs: jax.Array, scores: jax.Array) -> jax.Array:
        """Compare the network's ``outputs`` with the judge's ``scores``, both ``[batch_size]``."""
        raise NotImplementedError

    def predict(self, params: Tree, text: jax.Array) -> jax.Array:
        return jnp.asarray(NETWORKS[self.network].apply(params, text))

    def init_model(self, key: jax.Array) -> Tree:
        params = NETWORKS[self.network].init(key, captions.encode("").text[None])
        return CaptionModel(
            params, self._optimizer.init(params), jnp.array(False), Moments.create()
        )

    def absorb(
        self, state: State, labels: Labels, new: Mapping[str, float], rng: np.random.Generator
    ) -> tuple[State, Metrics]:
        if not labels.helpful:  # there is nothing to learn yet
            return state, {}
        steps = self.burst if new and len(labels) < self.burst_until else 1
        batches = stack([labels.sample(rng, self.batch_size) for _ in range(steps)])
        model, losses = self._fit(state.shared, batches)
        return state.replace(shared=model), {"loss": losses.mean()}

    @property
    def _optimizer(self) -> optax.GradientTransformation:
        return optax.chain(optax.clip_by_global_norm(10.0), optax.adam(self.learning_rate))

    @jax.jit
    def _fit(self, model: CaptionModel, batches: Tree) -> tuple[CaptionModel, jax.Array]:
        def descend(model: CaptionModel, batch: Tree) -> tuple[CaptionModel, jax.Array]:
            text, scores = batch
            loss, grads = jax.value_and_grad(
                lambda params: self.loss(self.predict(params, text), scores).mean()
            )(model.params)
            updates, optimizer = self._optimizer.update(grads, model.optimizer)
            params = optax.apply_updates(model.params, updates)
            return model.replace(params=params, optimizer=optimizer), loss

        return jax.lax.scan(descend, model.replace(trained=jnp.array(True)), batches)


class Classification(Learned):
    r""":math:`f = [P(\text{helpful} \mid m) > \text{threshold}]`, trained by cross-entropy."""

    threshold: Fraction = 0.5

    def helpfulness(self, model: CaptionModel, caption: Caption) -> jax.Array:
        probability = jax.nn.sigmoid(self.predict(model.params, caption.text))
        return jnp.where(model.trained & (probability > self.threshold), 1.0, 0.0)

    def loss(self, outputs: jax.Array, scores: jax.Array) -> jax.Array:
        loss: jax.Array = optax.sigmoid_binary_cross_entropy(outputs, scores > HELPFUL)
        return loss


class Ranking(Learned):
    r""":math:`f = z \, [z > \nu]`, where ``z`` is a Bradley-Terry score, standardised.

    Of two captions, the one that the judge scored higher wins. If neither is helpful, they tie.

    Attributes:
        threshold: :math:`\nu`.
        horizon: About how many recent steps the mean and deviation cover. The network's scores
            have no fixed zero, so statistics of its early outputs would mislead.
    """

    weight: Finite = 0.05
    threshold: Finite = 1.0
    horizon: Positive = 50_000.0

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        model, caption = state.shared, transition.next_features["caption"]
        counts = transition.valid & model.trained
        moments = model.moments.update(
            self.predict(model.params, caption.text), counts, self.horizon
        )
        return super().remember(state.replace(shared=model.replace(moments=moments)), transition)

    def helpfulness(self, model: CaptionModel, caption: Caption) -> jax.Array:
        z = model.moments.standardize(self.predict(model.params, caption.text))
        return jnp.where(model.trained & (z > self.threshold), z, 0.0)

    def loss(self, outputs: jax.Array, scores: jax.Array) -> jax.Array:
        merit = jnp.where(scores > HELPFUL, scores, 0.0)
        preference = 0.5 + 0.5 * jnp.sign(merit - jnp.roll(merit, 1))
        return bradley_terry_loss(outputs, jnp.roll(outputs, 1), preference)
