"""The registry of every array in the lake: its dimensions, type, units and meaning."""

from dataclasses import dataclass, replace

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Array:
    dims: str  # separated by spaces
    units: str
    meaning: str
    dtype: str = "float32"
    coordinate: bool = False
    optional: bool = False  # only with some settings or designs


@dataclass(frozen=True)
class Layout:
    """One kind of store. A task owns one label of `partition`, or without it the whole store."""

    partition: str | None
    arrays: dict[str, Array]
    split: str = ""  # the dimensions along which the large arrays are cut into chunks that can be read alone


# Dimensions whose labels are physical quantities.
AXIS_UNITS = {"time": "s", "lag": "s", "frequency": "Hz"}

FEATURE = Array("stimulus time", "as given", "A feature of the user's")

_LENGTH = Array("stimulus", "samples", "Samples before the padding", "int32", coordinate=True)
_WEIGHT_UNITS = "uV per unit of the feature"
_WINDOWS = {
    "window_stimulus": Array("condition window", "", "The stimulus of a window", "str", coordinate=True),
    "window_start": Array("condition window", "s", "When a window starts", "float64", coordinate=True),
}


_SHARES = "participant block other_block"
_PAIRS = Array(f"condition {_SHARES}", "1", "Pairs of windows that each share rests on")
_FIT = "The model that was fitted with the starting model, or alone"
_P = {"p": "p, corrected for its family", "p_uncorrected": "p of this test alone"}
_INTERVAL = {
    "ci_low": "Lower end of the 95% interval",
    "ci_high": "Upper end of the 95% interval",
}
_SCOPE = {"scope": "What the test generalises over"}
_AGREEING = {"participants_with_effect": "Participants whose own value lies on the claimed side of the floor"}
_NETWORK = {
    "p_network": "p of a TRF-predicted response against zero, corrected: a fact about the network",
    **{f"network_{end}": f"{meaning} of that test" for end, meaning in _INTERVAL.items()},
}
_MATCHED = "The same from equal amounts of training data in all conditions"


def _numbers(dims: str, meanings: dict[str, str], optional: bool = False) -> dict[str, Array]:
    return {name: Array(dims, "1", meaning, "float64", optional=optional) for name, meaning in meanings.items()}


def _texts(dims: str, meanings: dict[str, str], optional: bool = False) -> dict[str, Array]:
    return {name: Array(dims, "", meaning, "str", optional=optional) for name, meaning in meanings.items()}


def _test(
    dims: str, estimates: dict[str, str], papers: dict[str, Array] | None = None, more: dict[str, Array] | None = None
) -> Layout:
    """A store of tests. `papers` are the arrays that the papers' tests add, and `more` those of other dimensions."""
    arrays = _numbers(dims, estimates | _INTERVAL | _P | _AGREEING) | _texts(
        dims, _SCOPE | {"note": "Why there is no p"}
    )
    arrays["participants"] = Array(dims, "1", "Participants with a value", "int32")
    if papers:
        arrays |= papers | _numbers(dims, {"p_standard": "The `p` that the standard test gives instead"}, True)
    return Layout(None, arrays | (more or {}))


def _with_interval(name: str, array: Array) -> dict[str, Array]:
    return {name: array} | {f"{name}_{end}": replace(array, meaning=meaning) for end, meaning in _INTERVAL.items()}


_OVER_CHANNELS = ", FDR-corrected over channels"
_AVERAGED = {
    **_numbers("condition response layer channel", {"averaged_rho": "rho of the participants' mean RDM"}, True),
    **_numbers("condition response layer", {"averaged_floor": "`averaged_rho` by chance, over channels"}, True),
}

# By the store's name or, for the stores that exist once a model, by their folder.
LAYOUTS = {
    "eeg": Layout(
        "participant",
        {
            "eeg": Array("participant stimulus channel time", "uV", "Cleaned EEG, repeats averaged"),
            "repeat_noise": Array(
                "participant stimulus channel time", "uV", "Odd less even repeats, as noisy as `eeg`; else NaN"
            ),
            "repeats": Array("participant stimulus", "1", "Trials in the average", "int32"),
            "length": Array("participant stimulus", "samples", "Samples before the padding", "int32"),
            "position": Array("participant channel xyz", "m", "Place in MNE's head coordinates"),
            "bad": Array("participant channel", "", "Flat, wild or marked: interpolated or left out", "bool"),
        },
        split="channel",
    ),
    "quality": Layout(
        "participant",
        {
            **_texts(
                "participant recording",
                {
                    "file": "The recording's name",
                    "excluded": "Trials that the settings leave out, as STIMULUS@SECONDS",
                    "bad_channels": "Each with its fault",
                    "gaps": "Where it was not a number",
                },
            ),
            "trials": Array("participant recording", "1", "Trials found and kept", "int32"),
            "drift": Array("participant recording", "ppm", "By how much its clock ran ahead, as corrected"),
            "clipped": Array("participant recording", "1", "Share of the samples that were clipped"),
            "spectrum": Array("participant recording cleaning frequency", "uV^2/Hz", "Of the median good channel"),
            "pattern": Array("participant recording component channel", "uV", "An ICA component's map"),
            **_texts("participant recording component", {"removed": "Why it was removed; empty if it was kept"}),
        },
    ),
    "words": Layout(
        "stimulus",
        {
            "word": Array("stimulus position", "", "The word", "str"),
            "onset": Array("stimulus position", "s", "When the word starts", "float64"),
            "offset": Array("stimulus position", "s", "When the word ends", "float64"),
            "surprisal": Array("stimulus position", "nat", "Surprisal, given the text before it", "float64"),
        },
    ),
    "features": Layout("stimulus", {"length": _LENGTH}),
    "acoustics": Layout(
        "stimulus",
        {
            "mel": Array("stimulus time band", "1", "Compressed mel spectrogram of the mixture, band-passed"),
            "onset": Array("stimulus time", "1", "Its rises, summed over bands"),
            "transformed_envelope": Array("stimulus time transform", "1", "Nonlinear functions of the speech envelope"),
        },
    ),
    "embeddings": Layout(
        "stimulus",
        {
            "embedding": Array("stimulus layer frame dim", "1", "Output of each transformer block"),
            "position": Array("stimulus frame", "samples", "Index within the network's window", "int32", True),
            "length": _LENGTH,
        },
        split="layer",
    ),
    "trf": Layout(
        "participant",
        {
            "weight": Array("condition participant channel feature lag", _WEIGHT_UNITS, "The TRF"),
            "intercept": Array("condition participant channel", "uV", "The model's constant"),
            "centre": Array("condition participant feature", "as the feature", "Subtracted before the TRF"),
            "penalty": Array("condition participant", "1", "The ridge penalty of `weight`", "float64"),
            "r": Array("condition participant channel", "1", "Held-out correlation of the full model", "float64"),
            "gain": Array("condition participant channel tested", "1", "`r` less its surrogates'", "float64"),
            "surrogate_r": Array(
                "condition participant tested surrogate",
                "1",
                "Each surrogate's `r`, over channels",
                "float64",
            ),
            "clip_gain": Array("condition participant tested stimulus", "1", "`gain` in one clip, over channels"),
            "share": Array("condition tested participant segment", "1", "What a segment adds to `gain`, over channels"),
            "segment_weight": Array("condition participant segment", "1", "A segment's part of the held-out rows"),
            "matched_share": Array("condition tested participant segment", "1", _MATCHED),
            "matched_segment_weight": Array("condition participant segment", "1", _MATCHED),
            "chance_weight": Array(
                "condition participant channel feature lag", _WEIGHT_UNITS, "The mean TRF of the feature's surrogates"
            ),
            "surrogate_weight": Array(
                "condition participant channel draw feature lag", _WEIGHT_UNITS, "TRFs of the EEG out of step"
            ),
        },
    ),
    "responses": Layout(
        "participant",
        {
            "simulated": Array(
                "participant feature stimulus channel time",
                "uV",
                "Simulated response: a feature through its TRF",
            ),
            "residual": Array("participant stimulus channel time", "uV", "EEG less the removed features' responses"),
            "residual_penalty": Array("participant stimulus", "1", "The ridge penalty of that fit", "float64"),
        },
        split="channel",
    ),
    "predictions": Layout(
        "participant",
        {
            "predicted": Array(
                "condition participant feature stimulus channel time",
                "uV",
                "Prediction for a stimulus that nobody heard, by the TRF of `condition`; not a measurement",
            )
        },
        split="channel",
    ),
    "rdms": Layout(
        None,
        {
            "rdm": Array("condition layer window other_window", "distance", "A layer's RDM"),
            **_WINDOWS,
            "further_rdm": Array(
                "condition window_set layer window other_window",
                "distance",
                "The same for each further set of windows, past `rsa.max_windows`",
                optional=True,
            ),
            **{
                f"further_{name}": replace(array, dims="condition window_set window", coordinate=False, optional=True)
                for name, array in _WINDOWS.items()
            },
        },
        split="window_set layer",
    ),
    "similarity": Layout(
        "participant",
        {
            "rho": Array("condition response layer participant channel", "1", "Spearman's rho of two RDMs"),
            "floor": Array("condition response layer participant", "1", "rho by chance, over channels"),
            "surrogate_rho": Array(
                "condition response layer participant channel draw", "1", "rho from the EEG out of step"
            ),
            "share": Array(
                f"condition response layer {_SHARES}", "1", "What two blocks of clips add to rho over channels"
            ),
            "floor_share": Array(f"condition response layer {_SHARES}", "1", "The same for `floor`"),
            "chance_fall": Array(
                f"condition layer {_SHARES}", "1", "The same for the fall to the residual, with EEG out of step"
            ),
            "pairs": _PAIRS,
            "rdm": Array(
                "condition response participant channel window other_window",
                "distance",
                "A response's RDM",
                optional=True,
            ),
            "null": Array(
                "condition response layer participant channel permutation", "1", "rho of shuffled RDMs", optional=True
            ),
        },
    ),
    "geometry": Layout(
        "participant",
        {
            "rho": Array("condition feature participant channel", "1", "rho of a simulated and the measured RDM"),
            "share": Array(f"condition feature {_SHARES}", "1", "What two blocks of clips add to rho over channels"),
            "floor_share": Array(f"condition feature {_SHARES}", "1", "The same with EEG out of step"),
            "pairs": _PAIRS,
            "null": Array(
                "condition feature participant channel permutation", "1", "rho of shuffled RDMs", optional=True
            ),
        },
    ),
    "group": Layout(
        None,
        {
            "rho": Array("condition response layer channel", "1", "rho of the listeners' mean", "float64"),
            "floor": Array("condition response layer", "1", "rho by chance, over channels", "float64"),
            "null": Array(
                "condition response layer permutation",
                "1",
                "rho with permuted labels, over channels",
                "float64",
            ),
            "rdm": Array("condition response window other_window", "distance", "The pooled RDM, over channels"),
            "note": Array("condition", "", "Why there is no null", "str"),
            "participants": Array("condition", "1", "Participants in the grand average", "int32"),
            **_WINDOWS,
            **_AVERAGED,
            "averaged_null": Array(
                "condition response layer channel permutation", "1", "`averaged_rho` of shuffled RDMs", optional=True
            ),
        },
        split="response",
    ),
    "encoding": Layout(
        "participant",
        {
            "r": Array("condition layer participant channel", "1", "Held-out correlation of the layer alone"),
            "unique": Array("condition layer participant channel", "1", "What the layer adds to `acoustic_r`"),
            "acoustic_r": Array("condition participant channel", "1", "Held-out correlation of the acoustic baseline"),
            "share": Array(
                "condition score layer participant block", "1", "What a block adds to a score, over channels"
            ),
            "lag_share": Array("condition layer lag participant block", "1", "The same for `r` from one lag alone"),
            "weight": Array("condition participant block", "1", "A block's part of the held-out rows"),
            "matched_share": Array("condition score layer participant block", "1", _MATCHED),
            "matched_weight": Array("condition participant block", "1", _MATCHED),
            "reduced_r": Array("condition layer components participant", "1", "`r` from the first components alone"),
            "penalty": Array("condition layer participant", "1", "The layer's ridge penalty, the median of the folds"),
        },
    ),
    "baselines": Layout(
        "participant",
        {
            "rho": Array("condition score layer participant channel", "1", "Plain or partial rho of the measured EEG"),
            "floor": Array("condition score layer participant", "1", "The same by chance, over channels"),
            "share": Array(
                f"condition score layer {_SHARES}", "1", "What two blocks of clips add to rho over channels"
            ),
            "pairs": _PAIRS,
        },
    ),
    "ceilings": Layout(
        None,
        _numbers("condition bound channel", {"r": "The noise ceiling of encoding", "rho": "The noise ceiling of RSA"})
        | _texts("condition", {"source": "Whether it comes from `repeats` or from the agreement of `participants`"}),
    ),
    "trf_stats": _test(
        "condition feature",
        {"r": "Held-out correlation of the full model", "gain": "`r` less that of the feature's surrogates"},
    ),
    "alignment": _test(
        "condition response layer",
        {
            "rho": "Mean over participants and channels",
            "floor": "`rho` by chance",
            "group_rho": "rho of the listeners' mean, over channels",
            "group_floor": "`group_rho` by chance",
            **{f"group_{end}": f"{meaning} of `group_rho`" for end, meaning in _INTERVAL.items()},
            "group_p": "p of a measured `group_rho`, corrected; it generalises over stimuli only",
            **_NETWORK,
        },
        {
            "cell_p": Array("condition response layer participant channel", "1", "p of each rho", optional=True),
            **_AVERAGED,
            **_numbers("condition response layer", {"zeroed_floor": "`floor` with insignificant cells set to 0"}, True),
            **_numbers(
                "condition response layer channel", {"averaged_p": f"p of `averaged_rho`{_OVER_CHANNELS}"}, True
            ),
        },
        _numbers("condition response layer channel", {"channel_p": f"p of a channel's rho{_OVER_CHANNELS}"}),
    ),
    "controls": _test(
        "condition measure layer",
        {"estimate": "Mean over participants and channels", "floor": "`estimate` by chance"},
        more=_numbers(
            "condition layer channel",
            {f"{name}_channel_p": f"p of a channel's `{name}`{_OVER_CHANNELS}" for name in ("r", "unique")},
        )
        | _numbers("condition layer components", {"reduced_r": "Held-out r from the first components alone"})
        | _with_interval("lag_r", Array("condition layer lag", "1", "Held-out r from one lag alone", "float64"))
        | _with_interval("best_lag", Array("condition layer", "s", "Where `lag_r` is highest", "float64")),
    ),
    "geometry_stats": _test(
        "condition feature",
        {"rho": "Mean over participants and channels", "floor": "`rho` with EEG out of step"},
        _numbers(
            "condition feature",
            {
                "significant_channels": "Channels of a participant that are significant after FDR correction",
                "significant_rho": "Their mean rho",
                "significant_sd": "Their rho's standard deviation",
                "significant_p": "Their largest corrected p",
            },
            True,
        ),
    ),
    "clusters": Layout(
        None,
        {
            "t": Array("condition feature channel lag", "1", "Paired t of the TRF against its surrogates' mean"),
            "cluster": Array("condition feature channel lag", "1", "The number of a sample's cluster, or 0", "int32"),
            **_numbers("condition feature number", {"t_sum": "The sum of t over a cluster"} | _P),
            **_texts("condition feature", _SCOPE | {"note": "Why there is no test"}),
        },
    ),
    "contrasts": Layout(
        None,
        {
            **_texts(
                "row",
                {
                    "kind": "The kind of contrast",
                    "contrast": "What is compared",
                    "model": "The model, unless models are compared",
                    "condition": "The condition, unless conditions are compared",
                    "response": "The response, unless responses are compared",
                },
            ),
            **_numbers(
                "row",
                {
                    "layer": "The layer, or NaN where several are compared or averaged",
                    "estimate": "The difference in rho, r or gain; for a peak, a crossover or its shift, layers",
                    "floor": "The same contrast of floors",
                    "se": "The standard error",
                    "statistic": "t, or with the mixed model, z",
                    "df": "The degrees of freedom of t",
                }
                | _INTERVAL
                | _P
                | {"participants": "Participants with a value"}
                | _AGREEING,
            ),
            **_texts("row", _SCOPE | {"note": "Why a row lacks a number"}),
            **_numbers("row", _NETWORK, True),
            **_texts("row", {"fit": _FIT}, True),
            **_numbers(
                "row",
                {
                    "p_tukey_within": "Tukey's p among the pairs of one set of means",
                    "p_bonferroni_all": "Bonferroni's p over the table of one fit",
                    "p_fdr_all": "Benjamini and Hochberg's p over the table of one fit",
                },
                True,
            ),
        },
    ),
    "anova": Layout(
        None,
        _texts(
            "row",
            {
                "condition": "The condition",
                "fit": _FIT,
                "grouping": "Whether the factor `feature` has a level for each feature or each type",
                "term": "The term of the mixed model",
            },
        )
        | _numbers(
            "row",
            {
                "sum_sq": "Type III sum of squares",
                "mean_sq": "Mean square",
                "num_df": "Degrees of freedom of the term",
                "den_df": "Satterthwaite's degrees of freedom",
                "F": "F",
                "p": "p of this term alone",
            },
        ),
    ),
}
LAYOUTS["encoding_contrasts"] = Layout(
    None, {name: array for name, array in LAYOUTS["contrasts"].arrays.items() if not array.optional}
)
