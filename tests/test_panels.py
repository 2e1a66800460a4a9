"""Absorbed effects, against exact fits with dummies and against fixest 0.14.2."""

import json

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from panels import firms, independent_dummies, random_panel, with_dummies, without_singletons
from truth import digits, rational

import leastwise as lw
from leastwise.transforms.effects import gathering, solver, within
from leastwise.transforms.effects.graph import Graph


def approx(values, rel=1e-10):
    return pytest.approx(np.array(values, float), rel=rel, abs=0, nan_ok=True)


def chain(firm_count, ring=False, seed=0):
    """Each worker has two rows in one firm and two in the next, so distant firms are barely connected."""
    worker = np.arange(4 * (firm_count - (not ring))) // 4
    firm = (worker + np.arange(len(worker)) % 2) % firm_count
    x, noise = np.random.default_rng(seed).normal(size=(2, len(worker)))
    return pl.DataFrame({"y": 2 * x + np.sin(firm) + noise, "x": x + firm / 50, "a": worker, "b": firm})


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(("seed", "effects"), [(0, "a"), (1, "ab"), (4, "ba"), (3, "abc")])
def test_it_is_the_fit_with_dummies(seed, effects, weights):
    data = random_panel(seed, 40, (14, 5, 3))
    fit = lw.fit(f"y ~ x + z | {' + '.join(effects)}", data, weights=weights)
    kept = without_singletons(data, effects)
    exact, fitted = with_dummies(kept, ["x", "z"], effects, weights)
    assert (fit.n, fit.n_singletons) == (len(kept), len(data) - len(kept))
    assert fit.n_singletons
    assert fit.df_resid == len(kept) - len(exact.coef)
    assert digits([*fit.coef, *fit.stderr, fit.rss], [*exact.coef[-2:], *exact.stderr[-2:], exact.rss]) > 15
    assert fit.digits == (None if effects[2:] else 15)
    assert fit.predict(kept) == approx(fitted, 1e-12)
    dummies = " + ".join(f"C({name})" for name in effects)
    full, bare = (lw.fit(f"y ~ {terms}{dummies}", kept, weights=weights) for terms in ("x + z + ", ""))
    for name in ("r2", "adj_r2", "sigma", "loglik", "aic", "bic"):
        assert getattr(fit, name) == approx(getattr(full, name), 1e-13)
    assert [fit.r2_within, fit.f] == approx([1 - full.rss / bare.rss, full.compare(bare).f], 1e-13)
    assert fit.test("x = z").f == approx(full.test("x = z").f, 1e-13)


HARD = {
    "timestamp": lambda d, x, z: [1.7e12 + np.rint(100 * x), z],
    "large between levels": lambda d, x, z: [1e11 * d["a"].to_numpy() + 1e9 * d["b"].to_numpy() + x, z],
    "near twins": lambda d, x, z: [x, x + 1e-9 * z],
    "extreme units": lambda d, x, z: [x * 1e170, z * 1e-170],
    "one outlier": lambda d, x, z: [np.append(x[1:], 1e9), z],
}


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("weights", [None, "w"])
def test_hard_columns_keep_their_digits(name, weights):
    data = random_panel(4, 30, (5, 3, 2))
    first, second = HARD[name](data, data["x"].to_numpy(), data["z"].to_numpy())
    data = data.with_columns(x=first, z=second, w=pl.col("w") ** 6)
    fit, (exact, _) = lw.fit("y ~ x + z | a + b", data, weights=weights), with_dummies(data, ["x", "z"], "ab", weights)
    assert digits(fit.coef, exact.coef[-2:]) >= fit.digits == 15
    assert digits(fit.stderr, exact.stderr[-2:]) > 14.5


def test_powers_of_a_year_are_not_rounded():
    data = random_panel(5, 40, (6, 3, 2)).with_columns(x=(2000 + 4 * pl.col("x")).round(1))
    powers = [[value**k for value in rational(data["x"].to_list())] for k in (1, 2, 3, 4)]
    fit, (exact, _) = lw.fit("y ~ poly(x, 4) | a + b", data), with_dummies(data, powers, "ab")
    assert digits(fit.coef, exact.coef[-4:]) >= fit.digits >= 14


def test_robust_errors_survive_large_effects():
    data = random_panel(6).with_columns(x=(pl.col("x") * 64).round() / 64)
    shifted = data.with_columns(x=pl.col("x") + 1e10 * pl.col("a") + 1.7e12)
    plain, hard = (lw.fit("y ~ x + z | a + b", each, cluster="b") for each in (data, shifted))
    assert hard.stderr == approx(plain.stderr, 1e-13)


def test_a_solve_cut_short_claims_no_more_than_it_has(monkeypatch):
    monkeypatch.setattr(solver, "_SOLVED", 1e-3)
    monkeypatch.setattr(solver, "_NEARLY_SOLVED", 1e-3)
    monkeypatch.setattr("leastwise.estimators.least_squares.could_improve", lambda estimate: False)
    monkeypatch.setattr(solver.Solver, "_factorised", lambda self, budget: False)
    data = chain(400)
    fit, exact = lw.fit("y ~ x | a + b", data), lw.fit("y ~ x | a^b", data)  # in a chain, these are the same model
    assert 0 <= fit.digits <= digits(fit.coef, exact.coef) < 12


@pytest.mark.parametrize("ring", [False, True])
def test_a_long_chain_of_firms_is_solved_by_factorising(ring, monkeypatch):
    monkeypatch.setattr(solver, "MOST_STEPS", 40)
    data = chain(3000, ring)
    fit = lw.fit("y ~ x | a + b", data)
    # In a chain, the effects are as free as one for each pair of worker and firm. A ring ties their differences' sum.
    x, y = (np.reshape(rational(data[name].to_list()), (-1, 2, 2)) for name in "xy")

    def product(a, b):
        gaps = [(each[:, :, 0] - each[:, :, 1]).sum() for each in (a, b)]
        return ((a[:, 0] - a[:, 1]) * (b[:, 0] - b[:, 1])).sum() / 2 + ring * gaps[0] * gaps[1] / len(data)

    assert digits(fit.coef, [product(x, y) / product(x, x)]) >= fit.digits >= 14


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_on_paths_between_levels_holds(seed):
    from scipy.sparse.csgraph import shortest_path

    random = np.random.default_rng(seed)
    codes = [np.unique(random.integers(size, size=70), return_inverse=True)[1].astype(np.int32) for size in (40, 25)]
    weights = [np.bincount(levels).astype(float) for levels in codes]
    solving = solver.Solver(Graph(codes, list(map(len, weights)), np.ones(70), (np.ones(70),)), weights)
    solving._factorised = lambda budget: False
    x = random.normal(size=70)
    solving.solve([np.bincount(levels, x)[:, None] for levels in codes], np.zeros(1))
    dummies = np.hstack([np.eye(levels.max() + 1)[levels] for levels in codes])
    distances = shortest_path(dummies.T @ dummies, unweighted=True)
    assert (longest := distances[np.isfinite(distances)].max()) <= solving.diameter <= 2 * longest + 2


def test_an_unconverged_solve_is_an_error(monkeypatch):
    monkeypatch.setattr(solver, "MOST_STEPS", 3)
    with pytest.raises(lw.LeastwiseError, match="did not converge"):
        lw.fit("y ~ x | a + b", chain(200))


def test_singletons_are_dropped_until_none_is_left():
    tail = chain(300).gather_every(2).with_columns(b=pl.col("a") + pl.int_range(pl.len()) % 2)
    core = random_panel(8, 40, (5, 4, 2)).select("y", "x", a=-1 - pl.col("a"), b=-pl.col("b"))
    both, alone = (lw.fit("y ~ x | a + b", data, cluster="a") for data in (pl.concat([core, tail]), core))
    assert (both.n_singletons, both.absorbed, both.df_tests) == (len(tail), alone.absorbed, alone.df_tests)
    assert [*both.stderr, both.r2] == approx([*alone.stderr, alone.r2], 1e-12)
    assert any("Left out 598 singletons" in note for note in both.notes)
    with pytest.raises(lw.LeastwiseError, match="each is a singleton"):
        lw.fit("y ~ x | a + b", tail)


@pytest.mark.parametrize("effects", [("firm", "sector"), ("firm", "split"), ("year", "sector", "firm")])
def test_redundant_effects_count_by_rank(effects):
    data = firms().with_columns(split=pl.col("sector") * 2 + pl.col("year") % 2)
    fit = lw.fit(f"y ~ x | {' + '.join(effects)}", data)
    assert fit.df_resid == len(data) - 1 - len(independent_dummies(data, effects))


@pytest.mark.parametrize(
    ("effects", "options", "stderr"),
    [
        ("firm + year", {"errors": "hc1"}, [0.2468875356, 0.170398023126]),
        ("firm + year", {"cluster": "sector"}, [0.242091209429, 0.224734006126]),
        ("sector + year", {"cluster": "firm"}, [0.27478496908, 0.168836831416]),
        ("firm + year", {"cluster": ["firm", "year"], "weights": "w"}, [0.265828313545, 0.163029027704]),
    ],
)
def test_errors_are_fixests_and_nested_effects_are_not_counted(effects, options, stderr):
    assert lw.fit(f"y ~ x + d | {effects}", firms(), **options).stderr == approx(stderr)


def test_newey_west_is_that_of_the_fit_with_dummies():
    absorbed, full = (lw.fit(formula, firms(), lags=2) for formula in ("y ~ x | firm", "y ~ x + C(firm)"))
    assert absorbed.stderr[0] == approx(full.stderr[1], 1e-12)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(("seed", "cluster"), [(0, "a"), (1, "c"), (2, "a+b")])
def test_it_agrees_with_pyfixest(seed, cluster):
    pyfixest = pytest.importorskip("pyfixest")
    data, formula = random_panel(seed, 900, (300, 40, 25)), "y ~ x + z | a + b"
    with pytest.warns(UserWarning, match="singleton"):
        theirs = pyfixest.feols(formula, data.to_pandas(), vcov={"CRV1": cluster}, weights="w")
    fit = lw.fit(formula, data, cluster=cluster.split("+"), weights="w")
    assert [*fit.coef, *fit.stderr] == approx([*theirs.coef(), *theirs.se()], 1e-5)


@pytest.mark.parametrize(
    "column", [pl.col("firm") * 7, pl.col("firm").sqrt() + pl.col("year") / 10, pl.col("year") * 10**14 + 1]
)
def test_an_absorbed_regressor_is_aliased_and_named(column):
    data = firms().with_columns(age=column)
    fit = lw.fit("y ~ age + x | firm + year", data, cluster="firm")
    alone = lw.fit("y ~ x | firm + year", data, cluster="firm")
    assert [*fit.coef, *fit.stderr] == approx([np.nan, *alone.coef, np.nan, *alone.stderr], 1e-13)
    assert "age is aliased, so it has no estimate: the effects of firm and year leave nothing of it." in fit.notes
    assert fit.predict(data) == approx(alone.predict(data))
    assert np.isnan(fit.predict(data.with_columns(pl.col("age") + pl.col("age").mean() / 1e6))).all()


def test_a_little_variation_within_levels_is_enough():
    data = firms().with_columns(small=pl.col("year") % 2).with_columns(big=pl.col("firm") * 10**15 + pl.col("small"))
    assert lw.fit("y ~ big | firm", data).coef == approx(lw.fit("y ~ small | firm", data).coef, 1e-15)


@pytest.mark.parametrize(("columns", "firm"), [("xd", 0), ("x", 99), ("y", 99)])
def test_a_fill_value_never_makes_the_other_rows_look_like_rounding(columns, firm):
    data = firms().with_columns(pl.col("x", "d", "y") / 3)
    fill = data.head(1).with_columns(pl.lit(firm, pl.Int64).alias("firm"), **dict.fromkeys(columns, 1e20))
    with pytest.raises(lw.LeastwiseError, match="so much larger than the rest"):
        lw.fit("y ~ x + d | firm", pl.concat([data, fill]))


def test_uneven_weights_in_a_long_chain():
    data = chain(1500).with_columns(w=np.exp(3 * np.random.default_rng(0).normal(size=5996)))
    fit = lw.fit("y ~ x | a + b", data, weights="w")
    assert digits(fit.coef, lw.fit("y ~ x | a^b", data, weights="w").coef) >= fit.digits >= 14
    with pytest.raises(lw.LeastwiseError, match="weights differ by more than"):
        lw.fit("y ~ x | a + b", data.with_columns(pl.col("w") ** 6), weights="w")


def test_degenerate_responses():
    data = firms().with_columns(level=pl.col("firm") / 3, exact=pl.col("x") * 2 + pl.col("year"), same=5.0)
    for response in ("level", "exact"):
        fit = lw.fit(f"{response} ~ x | firm + year", data, cluster="firm")
        assert (fit.r2, fit.coef[0]) == (1, 2 * (response == "exact"))
        assert np.isnan(fit.p).all()
    assert np.isnan(lw.fit("same ~ x | firm", data).r2)
    alone = lw.fit("y ~ 1 | firm", data)
    assert alone.names == [] and "Absorbed" in alone.summary()
    assert alone.predict(data) == approx(data.select(pl.col("y").mean().over("firm"))["y"])


def test_combinations_and_categories():
    data = firms().with_columns(cell=pl.col("sector") * 10 + pl.col("year"), g=pl.col("w").cast(str))
    fit, full = lw.fit("y ~ x * g | sector^year", data), lw.fit("y ~ C(cell) + x * g", data)
    assert fit.coef == approx([full[name].estimate for name in fit.names], 1e-14)
    assert fit.absorbed == [{"name": "sector^year", "levels": 32}]
    assert fit.effects()["level"].to_list()[7:9] == ["0^7", "1^0"]
    assert fit.predict(data) == approx(full.predict(data))


def test_the_effects_add_up_to_the_predictions():
    data = firms().with_columns(firm=pl.format("f{}", pl.col("firm")))
    fit = lw.fit("y ~ x | firm + year", data, weights="w")
    table = fit.effects()
    assert table["level"].to_list() == sorted(set(data["firm"])) + list("01234567")
    assert table.group_by("effect").agg(pl.col("rows").sum())["rows"].to_list() == [len(data)] * 2
    value = dict(table.select("level", "estimate").rows())
    years = [value[str(year)] for year in data["year"]]
    assert fit.predict(data) == approx(fit.coef[0] * data["x"].to_numpy() + years + [value[f] for f in data["firm"]])
    assert abs(np.average(years, weights=data["w"])) < 1e-14


def test_a_prediction_that_the_data_does_not_determine_is_undefined():
    data = firms().with_columns(split=pl.col("sector") * 2 + pl.col("year") % 2, age=pl.col("year") - pl.col("firm"))
    apart = lw.fit("y ~ x | firm + split", data)
    assert np.isnan(apart.predict({"x": [0, 0], "firm": [0, 0], "split": [1, 2]})).tolist() == [False, True]
    assert any("4 sets" in note for note in apart.notes)
    tied = lw.fit("y ~ x | firm + year + age", data)
    points = {"x": [0, 0], "firm": [0, 0], "year": [3, 3], "age": [3, 2]}
    assert np.isnan(tied.predict(points)).tolist() == [False, True]
    with pytest.warns(UserWarning, match="unseen firm '99'"):
        assert np.isnan(apart.predict({"x": [0, 0], "firm": [0, 99], "split": [1, 1]})).tolist() == [False, True]
    with pytest.raises(lw.LeastwiseError, match="'firm' has the level '99'"):
        apart.at({"x": 0, "firm": 99, "split": 1})


@pytest.mark.parametrize(
    "firm",
    [
        pl.col("firm") * 10**12 - 5,
        pl.col("firm") / 4,
        pl.format("é {}", pl.col("firm")),
        pl.format("f{}", pl.col("firm")).cast(pl.Categorical),
        (pl.col("firm") * 40).cast(pl.Date),
    ],
)
def test_any_levels_survive_saving(firm, tmp_path):
    data = firms().with_columns(firm=firm, odd=pl.col("year") % 2 == 1)
    fit = lw.fit("y ~ x | firm + odd^sector", data, cluster="firm")
    fit.save(tmp_path / "model.json")
    data.write_csv(tmp_path / "data.csv")
    loaded, want = (
        lw.load(tmp_path / "model.json"),
        lw.fit("y ~ x | firm + odd^sector", data.with_columns(firms()["firm"])),
    )
    assert loaded.to_dict() == fit.to_dict() and loaded.effects().equals(fit.effects())
    for source in (data, tmp_path / "data.csv"):
        assert loaded.predict(source) == approx(want.predict(data.with_columns(firms()["firm"])))


def test_files_streams_and_dask_give_the_same(tmp_path, small_batches, monkeypatch):
    import dask.dataframe as dd

    monkeypatch.setattr(gathering, "_LITTLE", 8)
    monkeypatch.setattr(within, "_DENSE_CELLS", 8)
    data = random_panel(9, 50, (16, 5, 3)).sort("c").with_columns(pl.format("n{}", pl.col("b")).alias("b"))
    data = data.with_columns(x=pl.when(pl.col("z") < 2).then("x"), w=pl.col("w") * (pl.col("z") > -2))
    data.write_csv(tmp_path / "data.csv")
    kept = without_singletons(data.drop_nulls().filter(pl.col("w") > 0), "ab")
    full = lw.fit("y ~ x + C(c) + C(a) + b", kept, weights="w", errors="hc1")
    for source in (data, tmp_path / "data.csv", data.iter_slices(15), dd.from_pandas(data.to_pandas(), npartitions=3)):
        fit = lw.fit("y ~ x + C(c) | a + b", source, weights="w", errors="hc1")
        assert [*fit.coef, *fit.stderr, fit.r2] == approx([*full.coef[1:4], *full.stderr[1:4], full.r2], 1e-12)


@pytest.mark.parametrize("weights", [None, "w"])
def test_memory_grows_with_the_cells_and_not_the_rows(weights, monkeypatch):
    monkeypatch.setattr(gathering, "_LITTLE", 8)
    held, totals = [], gathering.Cells.totals
    monkeypatch.setattr(gathering.Cells, "totals", lambda cells: held.append(cells) or totals(cells))
    data = random_panel(10, 20_000, (5, 4, 2))
    fit = lw.fit("y ~ x | a + b", data.iter_slices(500), weights=weights)
    assert sum(len(run.rows) for run in held[0].runs) <= 520
    assert fit.coef[0] == lw.fit("y ~ x + C(a) + C(b)", data, weights=weights).coef[1]


def test_an_ordinary_fit_takes_one_pass_and_its_errors_another(passes):
    lw.fit("y ~ x + t | firm + year", firms().with_columns(t=1.7e9 + pl.col("z1")), cluster="firm")
    assert passes == ["fast", "fast"]


def test_what_is_not_defined_is_refused():
    data = firms()
    fit = lw.fit("y ~ x | firm", data)
    with pytest.raises(lw.LeastwiseError, match="absorbing does not give"):
        fit.diagnose(data)
    with pytest.warns(UserWarning, match="errors of the effects"):
        assert np.isnan(fit.predict_interval(data)).all()
    with pytest.raises(lw.LeastwiseError, match="too large or too small"):
        lw.fit("y ~ x | firm", data.with_columns(pl.col("x") * 1e307))


def test_many_levels_are_pointed_to_the_bar():
    data = chain(60)
    assert any("'y ~ x | b'" in note for note in lw.fit("y ~ x + C(b)", data).notes)
    with pytest.raises(lw.LeastwiseError, match=r"'y ~ x \| b'"):
        lw.fit("y ~ x + C(b)", chain(6000))


def test_the_command(run, tmp_path):
    firms().write_csv(path := tmp_path / "firms.csv")
    options = ["--cluster", "firm", "--cluster", "year", "--at", "x=1,firm=2,year=3", "--report", tmp_path / "r.html"]
    record = json.loads(run("fit", path, "y ~ x | firm + year", "--json", *options).stdout)
    exact = lw.fit("y ~ x + C(firm) + C(year)", path).at({"x": 1, "firm": 2, "year": 3})
    assert record["predictions"][0]["estimate"] == approx(exact.estimate)
    assert record["absorbed"] == [{"name": "firm", "levels": 12}, {"name": "year", "levels": 8}]
    assert "Within R²" in (tmp_path / "r.html").read_text("utf-8")


def test_an_event_study_is_drawn_about_its_reference():
    data = firms().with_columns(treated=pl.col("firm") % 2, year=pl.col("year") ** 2)
    fit = lw.fit("y ~ x + treated:C(year, baseline=9) | firm + year", data, cluster="firm")
    ax = fit.plot_events(ax=Figure().add_subplot())
    estimates, _, (bars,) = ax.containers[0]
    assert estimates.get_xdata().tolist() == [k**2 for k in range(8)]
    assert np.array(estimates.get_ydata(), float) == approx(fit.coef[1:])
    assert bars.get_segments()[0][:, 1] == approx(fit.conf_int()[1])
    assert [line.get_xydata().tolist() for line in ax.lines if line.get_mfc() == "white"] == [[[9, 0]]]
    with pytest.raises(lw.LeastwiseError, match="No term with a category is 'x'"):
        fit.plot_events("x")
    with pytest.raises(lw.LeastwiseError, match="needs a term with a category"):
        lw.fit("y ~ x | firm", data).plot_events()


def test_a_treatment_given_as_true_or_false_keeps_its_sign():
    data = firms().with_columns(number=pl.col("firm") % 2, truth=pl.col("firm") % 2 == 1)
    numeric, boolean = (lw.fit(f"y ~ {name}:C(year, baseline=3) | firm + year", data) for name in ("number", "truth"))
    assert boolean.coef[1::2] == approx(numeric.coef)
