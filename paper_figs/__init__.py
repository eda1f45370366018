"""Committed results, and the code that measures and draws them."""

# Each module has `tables`. It may have `draw`, `export`, `retrain`, and the `Part` to retrain.
FIGURES = (
    *("oni_nethack", "oni_sparse", "caption_rewards", "judge_accuracy", "grid_rewards"),
    *("judged_games", "served_model", "sb3_potential"),
    *("field", "exploration", "bonus_tuning", "bonuses", "language_goals", "learned_rewards"),
    *("designed_rewards", "imitation", "hindsight", "common_sense", "reward_free"),
    *("babyai_levels", "search", "discounts", "multi_fidelity", "two_judges"),
    *("audit_zoo", "guards", "throughput", "raw_nethack", "gpu"),
    *("sweeps", "benchmark", "support"),
)
