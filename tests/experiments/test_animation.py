from experiments.plots.animation import Frame, rewarded_captions


def test_the_latest_rewarded_captions_are_listed_and_the_newest_are_marked():
    frames = [Frame(None, "It's a wall.", {}, "", []) for _ in range(60)]
    for step in range(10, 60, 10):
        frames[step] = Frame(None, f"You find\n{step}.", {}, "", [], 0.4)
    assert rewarded_captions(frames[:10]) == []
    assert rewarded_captions(frames) == [
        (f"+0.4 at step {step}: You find {step}.", step == 50) for step in (20, 30, 40, 50)
    ]
