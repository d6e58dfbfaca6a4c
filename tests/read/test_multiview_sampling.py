"""Which frames and cameras make an item: worked examples, properties, and the faults of Lyra's own sampler."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from prebake.read import MultiviewOptions, TerminalError
from prebake.read.multiview import draws
from prebake.read.multiview.sampling import Unfit, check_length, plan_item, rig_of
from prebake.read.multiview.scenes import gather, hold_out
from prebake.read.multiview.views import StoredView

BIASES = ["uniform", "linear", "squared", "exponential"]
SMALL = {"num_input_views": 5, "num_views": 8, "min_gap": 6, "max_gap": 9}
DYNAMIC = {"is_static": False}


def plans(frames=20, cameras=range(6), training=True, draws=40, **options):
    options = MultiviewOptions(**SMALL | options)
    rig = rig_of(cameras, options, training)
    check_length(frames, options, training)
    return [plan_item(frames, rig, options, training, np.random.default_rng(seed)) for seed in range(draws)]


def cameras_of(shots):
    return [shot.camera for shot in shots]


def view(scene, name, source="lyra"):
    return StoredView(0, source, scene, str(name), 6, 9, 8, 8, [], False, False)


@pytest.mark.parametrize(
    ("frames", "played", "starts"),
    [(1, "000000000", 1), (2, "010101010", 2), (3, "012101210", 3), (4, "012321012", 2)],
)
def test_mirroring_does_not_repeat_the_edges(frames, played, starts):
    assert draws.mirror(frames, 9) == list(map(int, played))
    assert draws.mirror_starts(frames, 9) == starts


@pytest.mark.parametrize(
    ("bias", "expected"),
    [
        ("uniform", [0.2] * 5),
        ("linear", [0, 0.1, 0.2, 0.3, 0.4]),
        ("squared", [0, 0.0333, 0.1333, 0.3, 0.5333]),
        ("exponential", [0.0269, 0.0570, 0.1206, 0.2552, 0.5403]),
    ],
)
def test_targets_are_drawn_with_their_weights(bias, expected):
    assert draws.probabilities(5, bias) == pytest.approx(expected, abs=5e-5)
    drawn = Counter(each.target_times[0] for each in plans(5, [0], draws=2000, num_views=6, static_frame_sampling=bias))
    assert [drawn[frame] / 2000 for frame in range(5)] == pytest.approx(expected, abs=0.035)


@given(st.integers(1, 20), st.integers(1, 8), st.integers(0, 99))
def test_picks_are_distinct_or_spread_evenly(count, size, seed):
    picked = Counter(draws.pick(count, range(size), np.random.default_rng(seed)))
    assert picked.total() == count
    assert set(picked) <= set(range(size))
    assert set(picked.values()) == {1} if count <= size else picked == Counter(n % size for n in range(count))


def test_each_part_of_the_key_changes_the_draws():
    keys = [(0, 0, "a", 0), (1, 0, "a", 0), (0, 1, "a", 0), (0, 0, "b", 0), (0, 0, "a", 1)]
    first, again = ([draws.generator_for(*key).random() for key in keys] for _ in range(2))
    assert first == again
    assert len(set(first)) == len(keys)


@pytest.mark.parametrize(("frames", "gaps"), [(20, {6, 7, 8, 9}), (8, {6, 7}), (6, {5})])
def test_windows_take_every_allowed_gap_and_reach_both_ends(frames, gaps):
    played = [plan.inputs[0].frames for plan in plans(frames, draws=150)]
    assert {each[-1] - each[0] for each in played} == gaps
    assert (min(map(min, played)), max(map(max, played))) == (0, frames - 1)


def test_a_gap_is_raised_to_the_count_of_inputs():
    assert {plan.inputs[0].frames[-1] - plan.inputs[0].frames[0] for plan in plans(min_gap=0, max_gap=1)} == {5}


def test_static_views_share_a_window_and_targets_but_not_its_interior():
    drawn = plans(num_input_multi_views=2, sample_num_input_multi_views=False)
    assert all(one.frames[::4] == other.frames[::4] for one, other in (plan.inputs for plan in drawn))
    assert any(one.frames != other.frames for one, other in (plan.inputs for plan in drawn))
    assert any(set(plan.target_times) - set(plan.inputs[0].frames) for plan in drawn)
    assert any(plan.target_times != sorted(plan.target_times) for plan in drawn)


def test_short_clips_are_mirrored_from_a_random_start_only_in_static_training():
    def played(**options):
        return {tuple(plan.inputs[0].frames) for plan in plans(4, num_input_views=9, num_views=10, **options)}

    from_zero = (0, 1, 2, 3, 2, 1, 0, 1, 2)
    assert played() == {from_zero, (1, 2, 3, 2, 1, 0, 1, 2, 3)}
    assert played(training=False) == played(**DYNAMIC) == {from_zero}


@pytest.mark.parametrize("options", [{"mirror_static": False}, DYNAMIC | {"mirror_dynamic": False}])
def test_without_mirroring_a_clip_must_be_just_long_enough(options):
    assert {tuple(plan.inputs[0].frames) for plan in plans(5, **options)} == {(0, 1, 2, 3, 4)}
    with pytest.raises(Unfit, match="has 4 frames, and num_input_views is 5"):
        plans(4, **options)


def test_the_count_of_input_cameras_varies_only_in_training():
    def counts(**options):
        return {len(plan.inputs) for plan in plans(num_input_multi_views=3, **options)}

    assert counts() == counts(**DYNAMIC) == {1, 2, 3}
    assert counts(training=False) == counts(sample_num_input_multi_views=False) == {3}
    assert counts(training=False, cameras=[0, 1]) == {2}


def test_random_bucketed_fixed_and_all_views():
    def chosen(how, **options):
        drawn = plans(training=False, num_input_multi_views=2, static_view_indices_sampling=how, **options)
        return {tuple(cameras_of(plan.inputs)) for plan in drawn}

    assert chosen("random", start_view_idx=4) == chosen("random_bucket", start_view_idx=4) == {(4, 5), (5, 4)}
    assert chosen("random_bucket", end_view_idx=2, sampling_buckets=[[0, 1], [2]]) == {(0, 2), (1, 2), (2, 0), (2, 1)}
    assert chosen("fixed", static_view_indices_fixed=["5", "0", "1"]) == {(5, 0, 1)}
    assert chosen("empty") == {(0, 1, 2, 3, 4, 5)}


def test_dynamic_cameras_follow_the_start_indexes():
    rig = DYNAMIC | {"cameras": range(12), "start_view_idx": 2, "end_view_idx": 4}
    rig |= {"start_view_target_idx": 9, "end_view_target_idx": 11}
    drawn = plans(select_target_views_input_dynamic=False, **rig)
    assert {shot.camera for plan in drawn for shot in plan.inputs} == {2, 3, 4}
    assert {shot.camera for plan in drawn for shot in plan.targets} == {2, 3, 4, 9, 10, 11}
    assert all(cameras_of(plan.targets) == cameras_of(plan.inputs) * 3 for plan in plans(**rig))


def test_a_dynamic_target_falls_between_inputs_only_on_request():
    def between(**options):
        return any(plan.target_times[0] not in plan.inputs[0].frames for plan in plans(**DYNAMIC, **options))

    assert (between(), between(use_interp_target=True)) == (False, True)


def test_fixed_cameras_are_inputs_and_targets_in_dynamic_evaluation_only():
    fixed = DYNAMIC | {"static_view_indices_sampling": "fixed", "static_view_indices_fixed": [5, 0]}
    for plan in plans(training=False, **fixed):
        assert cameras_of(plan.inputs) == cameras_of(plan.targets) == [5, 0]
    assert {plan.inputs[0].camera for plan in plans(**fixed)} == set(range(6))


@pytest.mark.parametrize(
    ("options", "shown", "times"),
    [
        ({}, [0, 2, 4], [0, 2, 4]),
        ({"target_index_manual": 3}, [3, 3, 3], [3, 3, 3]),
        ({"target_index_manual": 3, "set_manual_time_idx": True}, [0, 2, 4], [3, 3, 3]),
        (DYNAMIC | {"set_manual_time_idx": True}, [0, 2, 4], [0, 2, 4]),
        (DYNAMIC | {"target_index_manual": 3}, [3], [3]),
        (DYNAMIC | {"target_index_manual": 7, "set_manual_time_idx": True}, [0, 2, 4], [7, 7, 7]),
    ],
)
def test_manual_time(options, shown, times):
    for plan in plans(5, training=False, draws=5, target_index_subsample=2, **options):
        assert {tuple(shot.frames) for shot in plan.targets} == {tuple(shown)}
        assert plan.target_times == times


@pytest.mark.parametrize("kind", [{}, DYNAMIC])
def test_training_ignores_the_options_of_evaluation(kind):
    assert plans(target_index_manual=99, set_manual_time_idx=True, target_index_subsample=2, **kind) == plans(**kind)


@settings(max_examples=200)
@given(
    frames=st.integers(1, 24),
    cameras=st.integers(1, 5),
    training=st.booleans(),
    targets=st.integers(1, 5),
    options=st.fixed_dictionaries(
        {
            "num_input_views": st.integers(1, 10),
            "num_input_multi_views": st.integers(1, 6),
            "min_gap": st.integers(0, 9),
            "max_gap": st.integers(9, 30),
            "static_frame_sampling": st.sampled_from(BIASES),
            "target_index_subsample": st.integers(1, 4),
            "is_static": st.booleans(),
            "use_interp_target": st.booleans(),
            "select_target_views_input_dynamic": st.booleans(),
        }
    ),
)
def test_every_plan_is_in_range_and_has_its_shape(frames, cameras, training, targets, options):
    inputs = options["num_input_views"]
    try:
        drawn = plans(frames, range(cameras), training, 4, num_views=inputs + targets, **options)
    except Unfit:
        assume(False)
    for plan in drawn:
        used = cameras_of(plan.inputs)
        assert 1 <= len(set(used)) == len(used) <= options["num_input_multi_views"]
        for camera, played in plan.inputs + plan.targets:
            assert camera in range(cameras)
            assert set(played) <= set(range(frames))
        for _, played in plan.inputs:
            assert len(played) == inputs
            assert played == sorted(set(played)) or frames < inputs
            assert played[0] == 0 or training
        assert all(shot.frames == plan.target_times for shot in plan.targets)
        if options["is_static"]:
            assert cameras_of(plan.targets) == used
            assert len(plan.target_times) == (targets if training else -(-inputs // options["target_index_subsample"]))
            assert len(set(plan.target_times)) == len(plan.target_times) or frames < inputs
        else:
            assert (len(plan.targets), len(plan.target_times)) == (targets, 1)
            assert len({tuple(shot.frames) for shot in plan.inputs}) == 1
            assert training or all(each == sorted(each) for each in (used, cameras_of(plan.targets)))


@given(st.integers(2, 24), st.integers(1, 6), st.data())
def test_training_and_evaluation_share_no_scene(scenes, views, data):
    options = MultiviewOptions(num_test_scenes=(held := data.draw(st.integers(1, scenes - 1))))
    rows = data.draw(st.permutations([view(f"s{scene}", each) for scene in range(scenes) for each in range(views)]))
    train, test = ([each.name for each in hold_out(gather(rows, None), options, mode)] for mode in (True, False))
    assert train + test == sorted({row.scene for row in rows})
    assert len(test) == held


def test_twenty_scenes_of_six_views_leave_four_for_training():
    scenes = gather([view(f"s{scene}", each) for scene in range(20) for each in range(6)], None)
    assert len(hold_out(scenes, MultiviewOptions(), True)) == 4
    with pytest.raises(TerminalError, match="Of 16 scenes, num_test_scenes=16 leaves none for training"):
        hold_out(scenes[:16], MultiviewOptions(), True)


def test_views_sort_as_numbers_and_sources_keep_their_scenes_apart():
    rows = [view("s", 10), view("s", 2), view("s", "cam10", "rig"), view("s", "cam2", "rig")]
    cameras = {str(scene): {n: each.view for n, each in scene.views.items()} for scene in gather(rows, None)}
    assert cameras == {"lyra/s": {2: "2", 10: "10"}, "rig/s": {0: "cam2", 1: "cam10"}}
    assert [str(scene) for scene in gather(rows, "rig")] == ["rig/s"]
    with pytest.raises(TerminalError, match="Did you mean 'lyra'"):
        gather(rows, "lira")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frames": 5, "num_views": 10, "static_frame_sampling": "linear"}, "only 4 frames for 5 targets"),
        ({"num_views": 13}, "only 7 frames for 8 targets"),
        ({"static_view_indices_sampling": "random_bucket", "sampling_buckets": [[0], [1]]}, "sampling_buckets hold"),
        ({"static_view_indices_sampling": "fixed", "static_view_indices_fixed": [6]}, "needs camera 6"),
        ({"end_view_idx": 6}, "end_view_idx needs camera 6"),
        ({"start_view_idx": 6}, "no input camera"),
        ({"training": False, "target_index_manual": 20}, "has frames 0 to 19"),
    ],
)
def test_a_scene_that_some_draw_would_fail_is_refused_before_any(options, message):
    with pytest.raises(Unfit, match=message):
        plans(draws=0, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_input_view": 3}, "Did you mean 'num_input_views'"),
        ({"num_views": 121}, "leaves no target"),
        ({"min_gap": 200}, "min_gap=200 is above max_gap=121"),
        ({"start_view_target_idx": 6}, "Give both"),
        ({"sampling_buckets": [[0], [0, 1]]}, "twice"),
        ({"scene_scale": float("nan")}, "scene_scale"),
        ({"static_frame_sampling": "cubic"}, "'squared' or 'exponential'"),
    ],
)
def test_options_are_checked(options, message):
    with pytest.raises(ValueError, match=message):
        MultiviewOptions(**options)
