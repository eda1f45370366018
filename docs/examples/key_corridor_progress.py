"""A progress function for KeyCorridor. It is an example, and no output of experiments.design."""


def progress(state):
    def distance(kind, status=""):
        found = [t for t in state["things"] if (t["kind"], t["status"]) == (kind, status)]
        return found[0]["distance"] if found else 0

    doors = [thing["status"] for thing in state["things"] if thing["kind"] == "door"]
    has_key = state["carrying"] == "key"
    if "locked" not in doors:  # the ball needs free hands
        stage, left = 2 if has_key else 3, distance("ball")
    elif has_key:
        stage, left = 1, distance("door", "locked")
    else:
        stage, left = 0, distance("key")
    return [left, stage], [False, True]
