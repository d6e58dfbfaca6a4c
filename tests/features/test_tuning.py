"""The tuned layers against torch's own, and the self-check that guards them."""

import threading

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from prebake.features import device
from prebake.features.tuning import layers, onednn, toom_cook
from prebake.features.tuning.lanes import CoreLanes
from prebake.features.tuning.patches import Patches, keep_if_same
from prebake.features.tuning.tiles import Reach, in_tiles, span_of

x86_only = pytest.mark.skipif(not onednn.suits_this_cpu(), reason="the tuned layers need AVX2")


@pytest.fixture(autouse=True)
def _seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@x86_only
@pytest.mark.parametrize("avx512", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"kernel_size": 11, "padding": 25, "dilation": 5, "padding_mode": "replicate"},
        {"kernel_size": 7, "padding": 3, "padding_mode": "reflect"},
        {"kernel_size": 3, "padding": 3, "dilation": 3},
        {"kernel_size": 14, "padding": 4, "stride": 7, "padding_mode": "replicate"},
        {"kernel_size": 3, "stride": 2, "bias": False},
        {"kernel_size": 5, "stride": 3},
        {"kernel_size": 19, "padding": 9, "groups": 2},
        {"kernel_size": 1},
        {"kernel_size": 10, "stride": 5, "in_channels": 1},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_a_tuned_convolution_gives_torch_s_numbers(monkeypatch, settings, avx512):
    monkeypatch.setattr(onednn, "outruns_blas", lambda: avx512)
    monkeypatch.setattr(toom_cook, "pays", lambda taps, *channels: 2 <= taps <= 13)  # however few the channels
    layer = nn.utils.parametrizations.weight_norm(nn.Conv1d(**{"in_channels": 6, "out_channels": 4} | settings))
    clips = [torch.randn(1, layer.in_channels, steps) for steps in (*range(14, 22), 79, 80, 81, 333)]
    expected = [layer(clip) for clip in clips]
    layers.speed_up_layers(Patches(), layer)
    assert "forward" in vars(layer)
    torch.testing.assert_close([layer(clip) for clip in clips], expected, atol=1e-5, rtol=0)


@x86_only
def test_the_other_tuned_layers_give_torch_s_numbers(monkeypatch):
    monkeypatch.setattr(onednn, "outruns_blas", lambda: True)
    model, x = nn.Sequential(nn.Linear(8, 5), nn.ELU()), 5 * torch.randn(1, 67, 8)
    expected, codes = model(x), torch.randn(50, 8)
    layers.speed_up_layers(Patches(), model)
    torch.testing.assert_close(model(x), expected)
    assert torch.equal(layers.NearestCode(codes)(x[0]), torch.cdist(x[0], codes).argmin(dim=1))


@given(st.integers(30, 400), st.integers(1, 40))
def test_tiles_of_any_size_give_the_whole_clip_s_output(steps, size):
    model = nn.Sequential(nn.Conv1d(1, 2, 4, stride=2, padding=1), nn.Conv1d(2, 2, 3, dilation=2, padding=2))
    x, (hop, span), widths = torch.randn(1, 1, steps), span_of(model), []
    model.register_forward_pre_hook(lambda _, inputs: widths.append(inputs[0].shape[2]))
    torch.testing.assert_close(in_tiles(model, x, Reach(hop, span, span), size), model(x))
    assert max(widths[:-1]) <= hop * max(size, 4 * span)


@pytest.mark.parametrize(
    ("forward", "fault"),
    [
        (lambda x: x * 1.000001, None),
        (lambda x: x * 1.001, "off by 0.10%"),
        (lambda x: x * torch.nan, "off by nan%"),
        (lambda x: x[1:], "the shape is [2], not [3]"),
        (lambda x: x.renamed(), "AttributeError"),
    ],
)
def test_a_change_is_kept_only_if_the_probe_agrees(monkeypatch, forward, fault):
    layer, x, warnings = nn.Identity(), torch.ones(3), []
    monkeypatch.setattr(device.log, "warning", lambda text, *values: warnings.append(text % values))
    kept = keep_if_same("it", lambda patches: patches.set(layer, forward=forward), lambda: [layer(x)], [x])
    assert kept == ("forward" in vars(layer)) == (fault is None)
    assert [fault in warning for warning in warnings] == ([True] if fault else [])


def test_running_out_of_memory_is_no_verdict_on_a_change():
    with pytest.raises(MemoryError):
        keep_if_same("it", lambda patches: None, lambda: [torch.empty(1 << 55)], [])


@pytest.fixture
def two_cores():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_each_lane_has_one_core_and_a_lone_clip_has_all(two_cores):
    lanes, both = CoreLanes(), threading.Barrier(2, timeout=30)

    def meet(item):
        both.wait()
        return item, torch.get_num_threads()

    assert list(lanes.map(meet, "abcd")) == [(item, 1) for item in "abcd"]
    assert list(lanes.map(lambda _: torch.get_num_threads(), "a")) == [2]


def test_tf32_is_on_only_where_it_is_asked_for(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    seen = []
    for precision in ("tf32", "float32"):
        with device.computing_in(precision, torch.device("cuda")):
            seen.append((torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32))
    assert seen == [(True, True), (False, False)]


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "least", "most"), [("float32", 0, 1e-5), ("tf32", 1e-5, 1e-2)])
def test_a_gpu_rounds_as_the_precision_says(precision, least, most):
    gpu = device.choose_device("cuda")
    x = torch.randn(512, 512, device=gpu)
    exact = x.double() @ x.double()
    with device.computing_in(precision, gpu):
        assert least <= (x @ x - exact).norm() / exact.norm() < most
