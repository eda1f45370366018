"""What the writer stores. The tests read these descriptions from a release's own folder."""

import shaping
from shaping.guards.catalog import GUARDS
from shaping.registry import METHODS
from tests.release.stored import SERVER


def case(method, view="vector", env="hallway:Hallway-v0", **settings):
    arguments = {"view": view} if "Hallway" in env else {}
    return {"method": method, "settings": settings, "env": env, "arguments": arguments}


GOAL = "Enter the garden."
JUDGED = {"goal": GOAL, "judge": "hallway:likes_the_far_end"}
ONLINE = JUDGED | {"synchronous": True}
SERVED = {"url": SERVER, "model": "scripted", "retries": 0}
SMALL = {"weight": 1, "hidden": [8], "dimension": 4}
PROGRESS = "def progress(state):\n    return [state], [True]\n"
REWARD = "def reward(state, action):\n    return state + action, {'place': state}\n"
LAKE = {"env": "FrozenLake-v1", "task": "hallway:frozen_lake"}
ERRAND = {"env": "hallway:Errand-v0"}
HERON = {"signals": ["cell"], "margin": 0, "hidden": [], "updates": 2, "capacity": 32}
PRETRAINED = {
    "eager": case("eager", **ERRAND, model="models/eager.npz"),
    "learn": case("learn", **ERRAND, model="models/learn.npz"),
    "goal_similarity-trajectory": case(
        "goal_similarity", **ERRAND, variant="trajectory", model="models/goal_similarity.npz"
    ),
}
# These have every default that they can have, since a default that changes a shape breaks a file.
_NEEDED = {
    "potential": case("potential", phi="hallway:place"),
    "goal_distance": case("goal_distance", target=[1, -0.5]),
    **{name: case(name, **JUDGED) for name in ("ellm", "direct_score", "episode_judge")},
    "motif": case("motif", **JUDGED, captions="labels/captions.csv"),
    **{f"oni-{name}": case("oni", **JUDGED, variant=name) for name in METHODS["oni"]},
    "progress_counts": case("progress_counts", code=PROGRESS, state="hallway:place"),
    "card": case("card", code=REWARD, state="hallway:place"),
    "goal_similarity-caption": case("goal_similarity", goal=GOAL, encoder="hallway:letters"),
    **{name: case(name, aux="hallway:arrival") for name in ("heuristic", "barfi", "bipars")},
    **{name: case(name, **LAKE) for name in ("exprd", "expadard")},
    "heron": case("heron", signals=["cell"]),
    **PRETRAINED,
}
_GUARDED = {"anneal": {"half_life": 20}, "denoise": {"false_positives": 0.1}}
LAYOUTS = {
    **{name: case(name) for name in shaping.available() if name not in ("oni", "goal_similarity")},
    **_NEEDED,
    **{
        f"guard-{name}": case("hallway:Record", **{name: _GUARDED.get(name, True)})
        for name in sorted(GUARDS.keys() - {"ensemble"})
    },
    "guard-ensemble": case("count+hallway:Record", ensemble=True),
    "guard-ensemble-copies": case("rnd", ensemble={"copies": 2}),
    "oni-convolution": case("oni", **JUDGED, variant="ranking", network="convolution"),
    "sum": case("count+first_visit"),
    "product": case("e3b*rnd"),
    "rnd-pixels": case("rnd", "pixels"),
    "rnd-cell": case("rnd", "cell"),
}

_KEYS = ("cell", "room", "tenths", "wide", "mixed")
_VIEWS = ("vector", "cell", "text", "dict", "int64", "large", "float64")
SHAPERS = {
    "potential": _NEEDED["potential"],
    "goal_distance": case("goal_distance", target=[1, -0.5], updates=2, batch_size=8, horizon=10),
    **{f"count-key-{key}": case("count", weight=1, key=f"hallway:{key}") for key in _KEYS},
    **{f"count-{view}": case("count", view, weight=1) for view in _VIEWS},
    "count-small-table": case("count", weight=1, capacity=16),
    "simhash": case("simhash", weight=1),
    "rnd-pixels": case("rnd", "pixels", **SMALL),
    "rnd-frames": case("rnd", "frames", **SMALL),
    "re3": case("re3", **SMALL, k=2, capacity=16, stride=1),
    "sum": case("count+hallway:Record", count={"weight": 1}),
    "product": case("e3b*rnd", e3b=SMALL, rnd=SMALL),
    "oni-retrieval": case("oni", **ONLINE, corrections={"You enter the hall.": True}),
    **{
        f"oni-{name}": case("oni", **ONLINE, variant=name, burst=8, batch_size=8, threshold=0.4)
        for name in ("classification", "ranking")
    },
    "direct_score": case("direct_score", **ONLINE),
    "motif": case("motif", **JUDGED, captions="labels/captions.csv", pairs=32, batch_size=32),
    "episode_judge": _NEEDED["episode_judge"],
    "progress_counts": _NEEDED["progress_counts"],
    "card": _NEEDED["card"],
    **PRETRAINED,
    "explors": case("explors"),
    "heron": case("heron", **HERON),
    "exprd": _NEEDED["exprd"],
    "guards-of-scores": case(
        "hallway:Record",
        clip={"steps": 8},
        reference={"per": "step", "size": 8},
        anneal={"half_life": 20},
        invariant={"centered": True},
    ),
    "guards-of-outcomes": case("hallway:Record", trust={"window": 8}, competence={"window": 8}),
    "guard-ensemble": LAYOUTS["guard-ensemble"],
}

# Each fills the label cache. The first three ask the default models.
_CACHED = {"goal": GOAL, "cache": "labels/labels.sqlite"}
_ASKED = _CACHED | {"server": SERVED}
CACHED = {
    "oni-default": case("oni", **_CACHED, synchronous=True),
    "ellm-default": case("ellm", **_CACHED, synchronous=True),
    "episode_judge-default": case("episode_judge", **_CACHED | {"goal": "You enter the garden."}),
    "oni-server": case("oni", **_ASKED, synchronous=True),
    "direct_score-server": case("direct_score", **_ASKED, synchronous=True),
    "motif-server": case(
        "motif", **_ASKED, captions="labels/captions.csv", pairs=32, batch_size=32, quantile=0.5
    ),
    "episode_judge-server": case("episode_judge", **_ASKED, examples={"You stay.": False}),
}

PPO = "agent.num_envs=2 agent.rollout_steps=16 agent.minibatch_size=32 agent.epochs=1"
PPO += " agent.hidden=[8] eval_episodes=2"
HALLWAY = "env=hallway:Hallway-v0"
SB3 = f"{HALLWAY} agent.num_envs=2 agent.hidden=[8] agent.batch_size=16 eval_episodes=2"
_SERVER = " ".join(f"server.{key}={value}" for key, value in SERVED.items())
_ONI = "shaping=oni shaping.synchronous=true"
# A run's arguments, and the other stored files that it needs.
RUNS = {
    "host": (f"{HALLWAY} {PPO} snapshots=2", []),
    "critic": (f"{HALLWAY} {PPO} shaping=potential shaping.phi=run:runs/host", ["runs/host"]),
    "oni": (
        f"{HALLWAY} {PPO} {_ONI} shaping.goal=Enter. {_SERVER.replace('server', 'shaping.server')} "
        "shaping.corrections=labels/corrections.csv",
        [],
    ),
    "seeds": (
        f"env=hallway:JaxHallway {PPO} seeds=2 shaping=rnd shaping.hidden=[] shaping.dimension=4",
        [],
    ),
    "minigrid": (f"env=MiniGrid-DoorKey-5x5-v0 env.levels=4 {PPO} shaping=count+first_visit", []),
    "barfi": (f"{HALLWAY} {PPO} shaping=barfi shaping.aux=hallway:arrival shaping.hidden=[]", []),
    "frozen": (f"{HALLWAY} {PPO} shaping=run:runs/barfi", ["runs/barfi"]),
    "nethack": (
        f"env=NetHack env.max_episode_steps=20 {PPO} {_ONI} "
        "shaping.judge=hallway:likes_long_captions",
        [],
    ),
    "sb3_ppo": (f"agent=sb3_ppo {SB3} agent.n_steps=16 agent.n_epochs=1 shaping=count", []),
    "sb3_dqn": (
        f"agent=sb3_dqn {SB3} agent.buffer_size=2000 agent.n_steps=2 agent.train_freq=16 "
        "shaping=count+hallway:Record shaping.count.weight=1",
        [],
    ),
    "eager": (
        f"env=hallway:Errand-v0 {PPO} shaping=eager shaping.model=models/eager.npz",
        [],
    ),
}
SWEEP = (
    f"sweep env=hallway:JaxHallway shaping=hallway:Record shaping.weight=interval(-1,1) {PPO} "
    "steps=64 seeds=1 confirm=1"
)
BENCHMARK = (
    f"benchmark suite=control tasks=[GridWorld] methods=[none] shaping=hallway:Record {PPO} "
    "steps=64 seeds=1 out=benchmark"
)
DESIGN = (
    f"design {HALLWAY} shaping=card shaping.state=hallway:place {PPO} {_SERVER} goal=Arrive. "
    "steps=64 candidates=1 episodes=2 out=design"
)
DEMONSTRATE = "demonstrate run=runs/errand episodes=12 out=errands-v0"
AUDIT = f"audit {HALLWAY} env.view=cell wrapper=hallway:Wage samples=500 out=audit"
JUDGE = f"judge captions=labels/corrections.csv goal=Enter. {_SERVER} out=judged"

# The documented names, by where they are found.
NAMES = {
    "shaping": "wrap make available Potential combine guard audit ShapingError JudgeError Shaper "
    "Spec State Transition Feature Choice static traceable check_shaper JaxEnv",
    "shaping.Shaper": "bind features init reset remember score update relabel diagnostics "
    "start_service step read_features",
    "shaping.JaxEnv": "reset step observe",
    "shaping.kernels": "gaussian fuzzy cosine",
    "shaping.distances": "epic starc angle stop_early drop",
    "shaping.sb3": "ShapingCallback recompute_in_replay instructed_policy",
    "envs.catalog": "make make_vec",
    "experiments.runs": "load_policy load_value load_reward",
}
