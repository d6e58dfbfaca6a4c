from prebake.features.tuning import choice, lanes


def use_two_lanes(monkeypatch):
    """The tests give torch one core. Its threads would spin against the other tests' if it had more."""
    two = lanes.CoreLanes()
    two.count = 2
    monkeypatch.setattr(choice, "CoreLanes", lambda: two)
