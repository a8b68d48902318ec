"""A network's context, its untrained twin, and models that users bring."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import echolake as package
from echolake import InputError, features, networks
from echolake.embeddings import normalize_layer
from echolake.flows.plan import read_plan
from echolake.networks import consent
from echolake.networks.avhubert import writing
from echolake.networks.context import windows
from echolake.schemas.problems import Problems
from echolake.study.checking import inspect
from tests.corpora import NARROW
from tests.studies import edit_settings, read_rows, write_rows

SCRIPT = """
import pathlib
import torch
import echolake

def load(weights):
    pathlib.Path(weights).with_name("ran").touch()
    module = torch.nn.Sequential(torch.nn.Unflatten(0, (1, 1)), torch.nn.Conv1d(1, 4, 80, 80), torch.nn.ReLU())
    module.load_state_dict(torch.load(weights, weights_only=True))
    return echolake.networks.wrap(module, 8000, layers=["1", "2"])
"""


@pytest.fixture(scope="module", params=["wav2vec2", "avhubert"])
def model(request, network, tmp_path_factory):
    if request.param == "avhubert":
        writing.write_untrained(NARROW, 0, network := tmp_path_factory.mktemp("own") / "narrow.pt")
    return networks.load(network)


@given(st.integers(1, 200), st.integers(1, 50), st.none() | st.integers(0, 20))
def test_windows_give_each_frame_once_and_hear_no_more_than_allowed(total, width, ahead):
    parts = windows(total, width + (ahead or 0), ahead)
    assert [frame for own in parts for frame in own.kept] == list(range(total))
    for heard, kept in parts:
        assert (
            0 <= heard.start <= kept.start and kept.stop <= heard.stop <= total and len(heard) <= width + (ahead or 0)
        )
        assert ahead is None or heard[-1] - kept[0] <= ahead


@pytest.mark.parametrize(
    ("options", "first", "last"),
    [
        ({}, 0, 49),
        ({"causal": True, "context": 0.4}, 25, 34),
        ({"causal": True, "context": 0.4, "lookahead": 0.12}, 24, 31),
    ],
)
def test_a_sound_reaches_only_the_frames_whose_context_holds_it(model, rng, options, first, last):
    audio, video = rng.uniform(-0.1, 0.1, 32000), rng.integers(0, 256, (50, 96, 96), np.uint8)
    before = model.embed(audio, 16000, iter(video), **options)
    audio[16100:16500], video[25] = 0.9, 0
    changed = np.flatnonzero((model.embed(audio, 16000, video, **options) != before).any(["layer", "dim"]))
    assert (changed[0], changed[-1]) == (first, last)


def test_a_context_is_the_network_on_that_stretch_alone(model, rng):
    audio = rng.uniform(-1, 1, 48000)
    np.testing.assert_array_equal(model.embed(audio, 16000, context=3), model.embed(audio, 16000))
    np.testing.assert_allclose(
        model.embed(audio, 16000, context=1)[:, -10:], model.embed(audio[-16000:], 16000)[:, -10:]
    )
    with pytest.raises(InputError, match="needs `causal`"):
        model.embed(audio, 16000, lookahead=0.2)


def test_untrained_weights_depend_on_the_seed_and_leave_the_network_as_it_is(model, rng):
    audio, video = rng.uniform(-1, 1, 16000), rng.integers(0, 256, (25, 96, 96), np.uint8)
    before, state = model.embed(audio, 16000, video), torch.get_rng_state()
    first = model.untrained(1)
    assert torch.equal(state, torch.get_rng_state())
    same, other = (own.embed(audio, 16000, video) for own in (model.untrained(1), model.untrained(2)))
    assert first.embed(audio, 16000, video).equals(same) and model.embed(audio, 16000, video).equals(before)
    assert min(abs(same - own).mean() for own in (other, before)) > 0.1 * before.std()


def test_untrained_whisper_follows_the_sound_and_not_the_time_once_normalised(rng):
    untrained, levels = networks.load("openai/whisper-tiny").untrained(), rng.random((6, 8))
    sounds = [rng.uniform(-0.3, 0.3, 32000) * level.repeat(4000) for level in levels]
    clips = [untrained.embed(sound, 16000).values[0] for sound in sounds]
    normalized = np.array(normalize_layer(clips, np.tile(np.arange(50), (6, 1)), list("abcdef")))
    assert np.corrcoef(clips[0].ravel(), clips[1].ravel())[0, 1] > 0.9
    assert abs(np.corrcoef(normalized[0].ravel(), normalized[1].ravel())[0, 1]) < 0.7
    first_component = np.linalg.svd(np.concatenate(normalized), full_matrices=False).U[:, 0]
    assert abs(np.corrcoef(first_component, np.log(levels[:, np.arange(50) * 8 // 50]).ravel())[0, 1]) > 0.6


class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.ear, self.memory = torch.nn.Conv1d(1, 3, 160, 160, bias=False), torch.nn.GRU(3, 5)
        self.gain = torch.nn.Parameter(torch.arange(5.0))

    def forward(self, sound):
        heard = self.ear(sound[:, None])
        return [heard, self.gain * self.memory(heard.permute(2, 0, 1)[::2])[0]]


def test_any_module_is_a_network_whatever_its_axes_and_rates():
    torch.manual_seed(0)
    module, click = Recurrent(), np.eye(1, 48000, 32000)[0]
    returned = networks.wrap(module, 16000).embed(click, 16000)
    assert returned.shape == (2, 75, 5)
    assert abs(returned[0]).sum("dim").idxmax() == 50 and not returned[0, :, 3:].any()
    hooked = networks.wrap(module, 16000, ["ear", "memory"])
    np.testing.assert_allclose(hooked.embed(click, 16000)[1] * np.arange(5), returned[1], atol=1e-6)
    assert not any(map(torch.equal, hooked.untrained().model.parameters(), module.parameters(), strict=True))
    with pytest.raises(InputError, match="Did you mean 'memory'"):
        networks.wrap(module, 16000, ["memry"])
    with pytest.raises(InputError, match="one axis that grows"):
        networks.wrap(torch.nn.AdaptiveAvgPool1d(4), 16000)


def with_arrays(root, rng):
    rows = read_rows(root / "stimuli.tsv")
    for index, name in enumerate(rows.stimulus):
        np.save(root / f"{name}_own.npy", rng.standard_normal((3, round((8 + index / 4) * 25), 4)))
    write_rows(root / "stimuli.tsv", rows.assign(own=rows.stimulus + "_own.npy"))
    edit_settings(root, models={"given": {"column": "own", "sfreq": 25, "depth": 2}})


def problems_of(root):
    inspect(read_plan(root).study, problems := Problems())
    return "\n".join(problems.messages)


def test_a_study_takes_a_script_with_consent_and_embeddings_from_files(copy, stack, rng, monkeypatch):
    with_arrays(copy, rng)
    (copy / "mine.py").write_text(SCRIPT)
    torch.save({"1.weight": torch.ones(4, 1, 80), "1.bias": torch.zeros(4)}, copy / "mine.pt")
    edit_settings(copy, models={"mine": {"source": "mine.py", "weights": "mine.pt", "causal": True, "lookahead": 1}})
    assert "--allow-code" in problems_of(copy) and not (copy / "ran").exists()
    monkeypatch.setenv(consent.VARIABLE, str(copy))
    with stack.workers_allow(copy):
        stack.run(copy, until="encoding")
    with pytest.warns(UserWarning, match="unfinished"):
        lake = package.open(copy)
    assert set(lake["encoding"]) == {"tiny", "tiny-untrained", "mine", "mine-untrained", "given"}
    given = lake["embeddings/given"].embedding.sel(stimulus="s1").dropna("frame")
    np.testing.assert_allclose(given, np.load(copy / "s1_own.npy")[:2], atol=1e-5)
    expected = networks.wrapping.from_script(copy / "mine.py", copy / "mine.pt")
    expected = expected.embed(*features.read_audio(copy / "s1.wav"), causal=True, lookahead=1)
    np.testing.assert_allclose(
        lake["embeddings/mine"].embedding.sel(stimulus="s1").dropna("frame"), expected, atol=1e-4
    )
    assert abs(lake["encoding/given"].r.mean()) < 0.03
    torch.save({"1.weight": torch.zeros(4, 1, 80), "1.bias": torch.zeros(4)}, copy / "mine.pt")
    plan = read_plan(copy)
    assert plan.status(plan.targets["embeddings/mine"]) == "12 of 12 stale: mine.pt changed"


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((3, 4, 200), "lasts 0.16 s at 25 Hz"),
        ((3, 200, 5), "s1_own.npy has 3 of 5, s2_own.npy has 3 of 4"),
        ((200,), "Save (layer"),
    ],
)
def test_wrong_embeddings_are_named_before_a_run(study, rng, shape, message):
    with_arrays(study, rng)
    np.save(study / "s1_own.npy", np.ones(shape))
    assert message in problems_of(study)


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({"a": {"depth": 2}}, "give its 'source'"),
        ({"a": {"column": "bands"}}, "go together"),
        ({"a": {"column": "bands", "sfreq": 100, "causal": True}}, "have no 'causal'"),
        ({"a": {"column": "band", "sfreq": 100}}, "no column 'band' for the model a"),
        ({"a": {"source": "x", "lookahead": 1}}, "needs 'causal: true'"),
        ({"a": {"source": "gone.py"}}, "gone.py does not exist"),
        ({"tiny-untrained": {"column": "bands", "sfreq": 100}}, "another model's baseline"),
    ],
)
def test_wrong_settings_of_a_model_are_named(study, models, message):
    edit_settings(study, models=models)
    with pytest.raises(InputError, match=message):
        read_plan(study)
