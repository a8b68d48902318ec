import json

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.regression.mixed_linear_model import MixedLM

from echolake.schemas.problems import InputError
from echolake.stats.mixed import mixed_model
from echolake.stats.mixed.formula import parse
from echolake.stats.mixed.inference import tukey_p

ORDER = {
    "model": ["pretrained", "audio", "audiovisual"],
    "feature": ["speech_env", "noise_env", "word_onset", "word_surprisal"],
}
RELATIVE = dict.fromkeys(["se", "z", "F", "sum_sq", "mean_sq"], 1e-5) | {"den_df": 1e-4, "df_satterthwaite": 1e-4}


@pytest.fixture(scope="module")
def reference(data):
    return data.parent / "reference" / "lme"


def read_table(path):
    table = pd.read_csv(path)
    return table.assign(**{name: pd.Categorical(table[name], levels) for name, levels in ORDER.items()})


def assert_matches(ours, path):
    theirs = pd.read_csv(path)
    keys = list(theirs.select_dtypes(exclude="number"))
    assert len(ours) == len(theirs)
    assert [name for name in ours if name in theirs] == list(theirs)
    ours = theirs[keys].merge(ours, how="left", validate="one_to_one")
    for name in theirs.columns.drop(keys):
        allowed = 1e-6 if name.partition("_")[0] == "p" else 1e-8
        if name in RELATIVE:
            allowed = RELATIVE[name] * theirs[name].abs()
        elif name in ("lower", "upper"):
            # A bound is a mean and a multiple of a standard error, and has the tolerances of both.
            allowed += RELATIVE["se"] * (theirs[name] - theirs["emmean"]).abs()
        assert ((ours[name] - theirs[name]).abs() / allowed).max(skipna=False) <= 1, f"{path.name}: {name}"


@pytest.mark.parametrize("name", ["balanced", "unbalanced", "singular", "balanced_interactions"])
def test_agrees_with_lme4(reference, name):
    folder = reference / name
    theirs = json.loads((folder / "fit.json").read_text())
    fit = mixed_model(read_table(reference / theirs["data"]), theirs["formula"])
    assert (fit.n_obs, fit.n_fixed, fit.singular) == (theirs["n_obs"], theirs["n_fixed"], theirs["singular"])
    assert fit.variances.to_dict() == pytest.approx(theirs["variance"], rel=1e-5, abs=0)
    for criterion in ("reml_criterion_contr_sum", "reml_criterion_contr_treatment"):
        assert getattr(fit, criterion) == pytest.approx(theirs[criterion], rel=0, abs=1e-8)
    assert_matches(fit.anova(), folder / "anova.csv")
    assert_matches(fit.emmeans(), folder / "emmeans.csv")
    assert_matches(fit.contrasts("feature"), folder / "feature_contrasts.csv")
    assert_matches(fit.contrasts("model", by=["feature", "layer"]), folder / "model_contrasts.csv")
    weights = {"acoustic - linguistic": [0.5, 0.5, -0.5, -0.5]}
    assert_matches(fit.contrasts("feature", weights=weights), folder / "type_contrasts.csv")


def test_agrees_with_lme4_on_the_refit_by_type(reference):
    table = read_table(reference / "balanced.csv")
    table["type"] = np.where(table["feature"].str.endswith("env"), "acoustic", "linguistic")
    fit = mixed_model(table, "similarity ~ model*layer*type + (1|participant) + (1|channel)")
    assert_matches(fit.contrasts("type"), reference / "balanced" / "type_contrasts_refit.csv")


def crossed(rng, keep=1.0, group=1.0, site=0.7):
    """Factors a and b, crossed with 6 groups and 4 sites, and a covariate."""
    levels = {"a": ["a1", "a2", "a3"], "b": ["b1", "b2"], "group": range(6), "site": range(4)}
    table = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    y = rng.normal(size=(3, 2, 6, 4)) + rng.normal(size=(3, 2, 1, 1))
    y += group * rng.normal(size=(6, 1)) + site * rng.normal(size=4)
    return table.assign(y=y.ravel(), x=rng.normal(3, 1, len(table))).sample(frac=keep, random_state=rng)


def dense_criterion(table, x, groups, ratios):
    """The REML criterion from the covariance of all rows."""
    codes = [table.groupby(group.split(":")).ngroup().to_numpy() for group in groups]
    h = np.eye(len(x)) + sum(ratio * (own[:, None] == own) for ratio, own in zip(ratios, codes, strict=True))
    root = np.linalg.cholesky(h)
    r = np.diag(np.linalg.qr(np.linalg.solve(root, np.column_stack([x, table["y"]])), mode="r")) ** 2
    freedom = len(x) - x.shape[1]
    return 2 * np.log(np.diag(root)).sum() + np.log(r[:-1]).sum() + freedom * (1 + np.log(2 * np.pi * r[-1] / freedom))


@pytest.mark.parametrize("size", [1, 30, 1e4])
def test_a_split_plot_has_the_classical_answers(rng, size):
    table = crossed(rng).sort_index()
    y = table["y"].to_numpy().reshape(3, 2, 6, 4) + size * (rng.normal(size=(3, 1, 6, 1)) + 3 * np.arange(6)[:, None])
    fit = mixed_model(table.assign(y=y.ravel()), "y ~ a + (1|group/a)")
    plots = y.mean(axis=(1, 3))
    within = y.var(axis=(1, 3), ddof=1).mean()
    between = 8 * ((plots - plots.mean(axis=0) - plots.mean(axis=1, keepdims=True) + y.mean()) ** 2).sum() / 10
    groups, treatments = 24 * plots.mean(axis=0).var(ddof=1), 48 * plots.mean(axis=1).var(ddof=1)
    expected = {"group": (groups - between) / 24, "group:a": (between - within) / 8, "Residual": within}
    assert fit.variances.to_dict() == pytest.approx(expected, rel=1e-5)
    assert list(fit.anova().loc[0, ["num_df", "den_df", "F"]]) == pytest.approx([2, 10, treatments / between], rel=1e-4)
    first = fit.contrasts("a").loc[0, ["estimate", "se", "df_satterthwaite"]]
    assert list(first) == pytest.approx([plots[0].mean() - plots[1].mean(), np.sqrt(between / 24), 10], rel=1e-4)


def test_with_all_variances_at_zero_it_is_a_plain_anova(rng):
    table = crossed(rng)
    for name in ("group", "site"):
        table["y"] -= table.groupby(name)["y"].transform("mean")
    fit = mixed_model(table, "y ~ a + (1|group) + (1|site)")
    plain = scipy.stats.f_oneway(*(own for _, own in table.groupby("a")["y"]))
    assert fit.singular
    assert "singular" in repr(fit)
    assert list(fit.variances[:2]) == [0, 0]
    assert list(fit.anova().loc[0, ["den_df", "F", "p"]]) == pytest.approx([141, plain.statistic, plain.pvalue])


def test_agrees_with_statsmodels(rng):
    table = crossed(rng, keep=0.8)
    fit = mixed_model(table, "y ~ a*b*x + (1|group) + (1|site)")
    terms = {name: f"0 + C({name})" for name in ("group", "site")}
    model = MixedLM.from_formula("y ~ a*b*x", table, groups=np.zeros(len(table)), vc_formula=terms)
    theirs = model.fit(method="bfgs", gtol=1e-8)
    coefficients = theirs.fe_params.rename(lambda name: name.replace("[T.", "").replace("]", ""))
    assert fit.coefficients.rename({"(Intercept)": "Intercept"}).to_dict() == pytest.approx(dict(coefficients), 1e-5)
    assert list(fit.variances) == pytest.approx([*theirs.vcomp, theirs.scale], rel=1e-4)
    assert fit.reml_criterion_contr_treatment == pytest.approx(-2 * theirs.llf, abs=1e-7)
    means = fit.emmeans()
    np.testing.assert_allclose(means["emmean"], theirs.predict(means.assign(x=table["x"].mean())), atol=1e-5)
    assert list(fit.anova()["num_df"]) == [2, 1, 1, 2, 2, 1, 2]


@pytest.mark.parametrize("fixed", ["a + a:b", "a:x"])
def test_terms_without_their_margins_are_coded_as_in_r(rng, fixed):
    table = crossed(rng, keep=0.8)
    groups = ["group", "site", "group:site", "group:a"]
    fit = mixed_model(table, f"y ~ {fixed} + (1|group*site) + (1|group:a)")
    a, b = pd.get_dummies(table["a"]).to_numpy(float), (table[["b"]] == "b2").to_numpy(float)
    codings = {
        "a + a:b": [(a[:, 1:], a * b), (a[:, :2] - a[:, 2:], a * (1 - 2 * b))],
        "a:x": [(a * table[["x"]].values,)] * 2,
    }
    ratios = fit.variances[groups] / fit.variances["Residual"]
    theirs = [dense_criterion(table, np.column_stack([np.ones(len(a)), *x]), groups, ratios) for x in codings[fixed]]
    assert [fit.reml_criterion_contr_treatment, fit.reml_criterion_contr_sum] == pytest.approx(theirs, abs=1e-8)


def test_the_lowest_of_several_minima_is_found(rng):
    several = 0
    for _ in range(60):
        group = np.repeat(range(5), [12, 12, 1, 1, 1])
        table = pd.DataFrame({"group": group, "y": rng.normal(size=27) + np.append([0, 0], rng.normal(0, 2, 3))[group]})
        fit = mixed_model(table, "y ~ 1 + (1|group)")
        grid = [dense_criterion(table, np.ones((27, 1)), ["group"], [own]) for own in [0, *np.logspace(-2, 2, 16)]]
        several += grid[0] < grid[1] and (np.diff(grid) < 0).any()
        assert fit.reml_criterion_contr_sum <= min(grid) + 1e-9
    assert several


@given(st.integers(0, 1000), st.floats(-1e6, 1e6), st.integers(-12, 12), st.sampled_from([0, 1, 100]))
def test_row_order_origins_and_units_do_not_matter(seed, shift, power, group):
    rng, unit = np.random.default_rng(seed), 10.0**power
    table = crossed(rng, keep=0.8, group=group)
    moved = table.assign(y=(table["y"] + shift) * unit, x=table["x"] + shift).sample(frac=1, random_state=rng)
    one, other = (mixed_model(own, "y ~ a*b + x + (1|group) + (1|site) + (1|group:a)") for own in (table, moved))
    np.testing.assert_allclose(other.variances / unit**2, one.variances, rtol=1e-5, atol=1e-8)
    for report in (lambda fit: fit.anova().drop(columns=["sum_sq", "mean_sq"]), lambda fit: fit.contrasts("a")):
        frames = (report(fit).drop(columns=["estimate", "se"], errors="ignore") for fit in (one, other))
        pd.testing.assert_frame_equal(*frames, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("means", [2, 4, 36, 500])
def test_tukey_agrees_with_scipy(means):
    z = np.array([0, 0.01, -0.5, 2, 3, 4.5, 6, 1e3])
    theirs = scipy.stats.studentized_range.sf(np.sqrt(2) * np.abs(z), means, np.inf)
    np.testing.assert_allclose(tukey_p(z, means), theirs, atol=1e-9)


def test_means_and_contrasts_average_the_cells_equally(rng):
    fit = mixed_model(crossed(rng, keep=0.7), "y ~ a*b + (1|group)")
    cells = fit.emmeans(["a", "b"])["emmean"].to_numpy().reshape(3, 2)
    np.testing.assert_allclose(fit.emmeans("b", "a")["emmean"], cells.T.ravel())
    np.testing.assert_allclose(fit.emmeans("a")["emmean"], cells.mean(axis=1))
    np.testing.assert_allclose(fit.emmeans([])["emmean"], cells.mean())
    np.testing.assert_allclose(fit.contrasts("b", by=[])["estimate"], cells.mean(axis=0) @ [1, -1])
    ends = fit.contrasts("a", by="b", weights={"ends": {"a3": 1, "a1": -1}})
    np.testing.assert_allclose(ends["estimate"], cells[2] - cells[0])
    assert "p_tukey_within" not in ends


@pytest.mark.parametrize(
    ("values", "term", "levels"),
    [
        (["L10", "L2", "L1"], "`my level`", ["L1", "L2", "L10"]),
        (pd.Categorical(["z", "m", "a"], ["m", "unused", "z", "a"]), "`my level`", ["m", "z", "a"]),
        ([True, False, True], "`my level`", [False, True]),
        ([10, -2, 3], "factor(`my level`)", [-2, 3, 10]),
    ],
)
def test_the_order_of_levels(rng, values, term, levels):
    table = crossed(rng).assign(**{"my level": pd.Series(values).repeat(48).array})
    assert list(mixed_model(table, f"y ~ {term} + (1|group)").emmeans()["my level"]) == levels


def test_rows_with_missing_values_are_dropped(rng):
    table = crossed(rng).sort_index().astype({"group": "Int64", "y": "Float64"}).assign(unused=np.nan)
    for row, name in enumerate(["y", "x", "b", "group"]):
        table.loc[row, name] = None
    table.loc[table["a"] == "a3", "y"] = None
    one, other = (mixed_model(own, "y ~ a*b + x + (1|group)") for own in (table, table[4:96]))
    assert one.n_obs == 92
    pd.testing.assert_frame_equal(one.emmeans(), other.emmeans())


def test_formulas_expand_as_in_r():
    formula = parse("y ~ 1 + c:a + (a + b)*c + a:a + (1 | g/h/i) + (1|h:g)")
    assert [":".join(term) for term in formula.fixed] == ["a", "b", "c", "c:a", "c:b"]
    assert [":".join(term) for term in formula.random] == ["g", "g:h", "g:h:i"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a + (x|group)", "random slopes"),
        ("y ~ a + (0 + x|group)", "random slopes"),
        ("y ~ a + (1 + x||group)", "random slopes"),
        ("y ~ 0 + a + (1|group)", "intercept"),
        ("y ~ a - 1 + (1|group)", "intercept"),
        ("y ~ a", "no random term"),
        ("y ~ a + (1|group", r"expected '\)'"),
        ("a + (1|group)", "expected '~'"),
        ("y ~ log(x) + (1|group)", "function 'log'"),
        ("y ~ a*(1|group)", "part of an interaction"),
        ("y ~ y + (1|group)", "also on the right"),
        ("y ~ site + factor(site) + (1|group)", "with and without"),
        ("y ~ a + (1|gruop)", "Did you mean 'group'"),
        ("y ~ a*holed + (1|group)", "No row has a=a2, holed=b1"),
        ("y ~ a + again + (1|group)", "'againa2' is constant or follows"),
        ("y ~ zero + (1|group)", "'zero' is constant"),
        ("y ~ same + (1|group)", "factor 'same' has only one level"),
        ("y ~ factor(x) + (1|group)", "too many for 144 rows"),
        ("y ~ a + (1|same)", "only one level"),
        ("y ~ a + (1|x)", "one level per row"),
        ("y ~ a + (1|group) + (1|a)", r"\(1\|a\) cannot be told from the fixed"),
        ("y ~ (1|a) + (1|again)", "cannot be told from each other"),
        ("a ~ b + (1|group)", "not numeric"),
        ("infinite ~ b + (1|group)", "infinite values"),
        ("missing ~ b + (1|group)", "No row has a value"),
        ("zero ~ b + (1|group)", "no residual variance"),
        ("site ~ factor(site2) + (1|group)", "no residual variance"),
        ("site ~ a + (1|group) + (1|site2)", "no residual variance"),
    ],
)
@pytest.mark.parametrize("keep", [1, 0.8])
def test_bad_input_is_explained(rng, formula, message, keep):
    table = crossed(rng, keep).assign(zero=0.0, same="one", infinite=np.inf, missing=np.nan)
    table = table.assign(again=table["a"], site2=table["site"], holed=table["b"].mask(table["a"] == "a2", "b2"))
    with pytest.raises(InputError, match=message.replace("144", str(len(table)))):
        mixed_model(table, formula)


def test_too_many_levels_are_refused(rng):
    table = pd.DataFrame(rng.integers(10_000, size=(50_000, 3)), columns=["y", "one", "other"])
    for formula in ("y ~ (1|one) + (1|other)", "y ~ factor(one) + (1|other)"):
        with pytest.raises(InputError, match=r"too many.* memory"):
            mixed_model(table, formula)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"factor": "A"}, "Did you mean 'a'"),
        ({"factor": "x"}, "covariate"),
        ({"factor": "a", "by": "a"}, "twice"),
        ({"factor": "a", "weights": [1, -1, 0]}, "name each contrast"),
        ({"factor": "a", "weights": {"short": [1, -1]}}, "each of a1, a2, a3"),
        ({"factor": "a", "weights": {"zero": [0, 0, 0]}}, "not all zero"),
        ({"factor": "a", "weights": {"typo": {"a4": 1}}}, "no level 'a4'"),
    ],
)
def test_bad_contrasts_are_explained(rng, arguments, message):
    with pytest.raises(InputError, match=message):
        mixed_model(crossed(rng), "y ~ a*b + x + (1|group)").contrasts(**arguments)


def test_a_residual_variance_whose_estimate_is_zero_is_refused(rng):
    """Each row shares one level with the next, so the terms can fit any response. A smooth one needs no noise."""
    steps = np.arange(20)
    table = pd.DataFrame({"one": steps // 2, "other": (steps + 1) // 2, "y": rng.normal(size=20).cumsum()})
    with pytest.raises(InputError, match="no residual variance"):
        mixed_model(table, "y ~ (1|one) + (1|other)")
