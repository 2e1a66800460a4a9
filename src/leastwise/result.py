"""A fit: an estimate, with everything that a user can ask of it. Heavy libraries load when their method is called."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO, Unpack

import numpy as np

from leastwise.data.options import ReadOptions
from leastwise.design.new_data import rows_observed
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.inference import anova, coefficients, comparison, diagnostics, hypothesis, likelihood, score
from leastwise.inference.diagnostics import Diagnosis
from leastwise.output import record, summary
from leastwise.output.atomic import PathLike, replacing
from leastwise.output.plots.sample import draw_sample
from leastwise.output.questions import Questions
from leastwise.prediction.back import in_own_units
from leastwise.prediction.points import Point, predict_at
from leastwise.prediction.predictor import Interval, Predictor
from leastwise.support.arrays import Floats
from leastwise.support.distributions import f_tail, t_critical, t_tails
from leastwise.support.wording import Caution, for_terminal

if TYPE_CHECKING:
    import polars as pl

    from leastwise.estimators.descent.history import Descent
    from leastwise.output.scored import Scored

At = Mapping[str, Any] | Point | Sequence[Mapping[str, Any] | Point]


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Questions):
    """A fitted model. It is immutable and holds no rows, so a method that needs them takes the data again.

    What is undefined is NaN, and `notes` says why. `n_skipped` counts the rows left out for a missing value.
    """

    estimate: Estimate
    n_skipped: int
    _notes: tuple[str, ...]
    _inputs: tuple[str, ...] = ()  # files that it was made from, which it will not write over

    # What was fitted

    @property
    def formula(self) -> str:
        """The model, as text."""
        return self.estimate.design.formula.text

    @property
    def names(self) -> list[str]:
        """The design's columns, intercept first, in the order of `coef`."""
        return list(self.estimate.design.names)

    @property
    def notes(self) -> list[str]:
        """Sentences on what was done with the data, and on what could not be known."""
        return list(map(str, self._notes))

    @property
    def cautions(self) -> list[str]:
        """Those of the notes that undermine the fit, such as the loss of most rows."""
        return [str(note) for note in self._notes if isinstance(note, Caution)]

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self.estimate.n

    @property
    def errors(self) -> str:
        """The kind of standard errors."""
        return self.estimate.covariance.kind if self.estimate.covariance else "classical"

    @property
    def level(self) -> float:
        """The level of the intervals, unless another is asked for."""
        return self.estimate.design.spec.level

    @property
    def descent(self) -> "Descent | None":
        """How a gradient descent went; None for any other method."""
        return getattr(self.estimate, "descent", None)

    @property
    def converged(self) -> bool:
        """False only for a descent that its step limit cut short."""
        return self.descent is None or self.descent.converged

    # Coefficients

    @cached_property
    def coef(self) -> Floats:
        """The estimates; NaN for an aliased column."""
        return _frozen(self.estimate.coef)

    @property
    def digits(self) -> int | None:
        """How many significant digits are guaranteed in every estimate; None where there is no error bound."""
        return self.estimate.digits

    @cached_property
    def stderr(self) -> Floats:
        """The standard errors of the estimates."""
        return _frozen(coefficients.standard_errors(self.estimate))

    @cached_property
    def covariance(self) -> Floats:
        """The covariance matrix of the estimates."""
        return _frozen(coefficients.covariance_matrix(self.estimate))

    @cached_property
    def t(self) -> Floats:
        """Each estimate over its standard error."""
        defined = (self.stderr > 0) & self.estimate.is_testable
        return _frozen(np.divide(self.coef, self.stderr, out=np.full(len(self.coef), np.nan), where=defined))

    @cached_property
    def p(self) -> Floats:
        """The two-sided p-value of each `t`."""
        return _frozen(t_tails(self.t, self.df_tests))

    def __getitem__(self, name: str) -> record.Coefficient:
        """One coefficient by name, as in `fit["height"].estimate`."""
        return record.coefficient(self, name)

    __iter__ = None  # or Python would take a fit for a sequence

    def conf_int(self, level: float | None = None) -> Floats:
        """A row for each coefficient: the interval's low and high ends."""
        margin = t_critical(self.level if level is None else level, self.df_tests) * self.stderr
        return np.column_stack([self.coef - margin, self.coef + margin])

    # The fit as a whole

    @property
    def rank(self) -> int:
        """The number of columns that are not aliased."""
        return self.estimate.rank

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom."""
        return self.estimate.df_resid

    @property
    def df_model(self) -> int:
        """The number of coefficients that `f` tests."""
        return self.estimate.df_model

    @property
    def df_tests(self) -> int:
        """The degrees of freedom of the t and F tests: fewer than `df_resid` with clustered errors."""
        return self.estimate.df_tests

    @property
    def rss(self) -> float:
        """The residual sum of squares, weighted if the fit was."""
        return self.estimate.unscaled(self.estimate.squares.residual, 2)

    @property
    def sigma(self) -> float:
        """The residual standard deviation, √(RSS / df_resid)."""
        return self.estimate.unscaled(math.sqrt(self.estimate.scaled_variance))

    @property
    def sigma_ml(self) -> float:
        """The maximum-likelihood σ, √(RSS / n)."""
        return self.estimate.unscaled(math.sqrt(self.estimate.squares.residual / self.n))

    @property
    def r2(self) -> float:
        """The share of the variation that the fit explains: about the mean, or with no constant about zero."""
        squares = self.estimate.squares
        return squares.explained / squares.total if squares.total and self.estimate.offers("r2") else math.nan

    @property
    def adj_r2(self) -> float:
        """R², adjusted for the degrees of freedom used."""
        squares = self.estimate.squares
        used = self.n - self.df_resid - squares.centred
        return self.r2 - used * self.estimate.scaled_variance / (squares.total or math.nan)

    @cached_property
    def f(self) -> float:
        """F for the hypothesis that every slope is zero, by the errors in use."""
        return coefficients.overall_f(self.estimate)

    @property
    def f_p(self) -> float:
        """The p-value of `f`."""
        return f_tail(self.f, self.df_model, self.df_tests)

    @property
    def loglik(self) -> float:
        """The Gaussian log-likelihood at its maximum."""
        return likelihood.maximum(self.estimate)

    @property
    def aic(self) -> float:
        """Akaike's information criterion, counting σ as a parameter."""
        return 2 * (self.n - self.df_resid + 1) - 2 * self.loglik

    @property
    def bic(self) -> float:
        """Schwarz's Bayesian information criterion, counting σ as a parameter."""
        return math.log(self.n) * (self.n - self.df_resid + 1) - 2 * self.loglik

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """What an estimator adds to the JSON."""
            if name.startswith("_") or name == "estimate" or name not in (added := self.estimate.record()):
                raise AttributeError(f"This fit has no attribute {name!r}", name=name, obj=self)
            return added[name]

    # Summaries

    def summary(self, at: At = (), diagnosis: Diagnosis | None = None) -> str:
        """The text that `print(fit)` shows, with any predictions and diagnosis added."""
        return summary.summary_text(self, self._points(at), diagnosis)

    def __repr__(self) -> str:
        return for_terminal(self.summary())

    def _repr_html_(self) -> str:
        return summary.summary_html(self)

    def to_dict(self, at: At = (), diagnosis: Diagnosis | None = None) -> dict[str, Any]:
        """What `--json` prints."""
        return record.to_dict(self, self._points(at), diagnosis)

    def table(self, level: float | None = None) -> "pl.DataFrame":
        """The coefficient table, as a polars frame."""
        import polars as pl

        return pl.DataFrame(record.term_columns(self, level))

    def effects(self) -> "pl.DataFrame":
        """The absorbed effects, a row for each level."""
        return self._own_table("effects_table", "Only a fit with absorbed effects has them. Write y ~ x | firm.")

    def path(self) -> "pl.DataFrame":
        """The estimates at each penalty tried."""
        return self._own_table("path_table", "Only a penalised fit has a path. Use method=lw.Lasso() or the like.")

    def cv_curve(self) -> "pl.DataFrame":
        """The cross-validated error at each penalty tried."""
        return self._own_table("curve_table", "Only a penalised fit has a curve. Use method=lw.Lasso() or the like.")

    def _own_table(self, name: str, refusal: str) -> "pl.DataFrame":
        """One that only some estimators make."""
        import polars as pl

        if not hasattr(self.estimate, name):
            raise LeastwiseError(refusal)
        return pl.DataFrame(getattr(self.estimate, name)())

    def to_markdown(self, level: float | None = None) -> str:
        """The coefficient table as Markdown."""
        return summary.coefficient_table(self, level).markdown()

    def to_latex(self, level: float | None = None) -> str:
        """The coefficient table as a LaTeX tabular."""
        return summary.coefficient_table(self, level).latex()

    def to_html(self, level: float | None = None) -> str:
        """The coefficient table as HTML."""
        return summary.coefficient_table(self, level).html()

    def to_sql(self, dialect: str | None = None) -> str:
        """One SQL expression for what `predict` gives: NULL for a missing input or an unseen level.

        It runs in SQLite, DuckDB and PostgreSQL. Name one as `dialect` for shorter dates, and for times with a zone.
        """
        from leastwise.output.expression import languages, prediction

        return prediction.expression_for(self.estimate, languages.Sql(dialect))

    def to_excel_formula(self, cells: Mapping[str, str] | None = None) -> str:
        """The same for a spreadsheet, with #N/A for NULL: for a row of a table, or for `cells` such as {"x": "B2"}."""
        from leastwise.output.expression import languages, prediction

        return "=" + prediction.expression_for(self.estimate, languages.Excel(cells))

    def save_table(self, path: PathLike) -> None:
        """Write the coefficients as .csv, .tsv or .parquet; or as .xlsx, with sheets of the statistics and notes."""
        from leastwise.output.frames import write_frames

        write_frames([self.table()], path, self._inputs, record.summary_sheets(self))

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, for `lw.load` and the command. It holds no rows."""
        from leastwise.output import saving

        text = saving.to_text(self)
        with replacing(path, self._inputs) as file:
            file.write(text.encode())

    # Prediction

    def predict(self, data: Any, *, back: str | None = None, **options: Unpack[ReadOptions]) -> Floats:
        """One value for each row; NaN where an input is missing or aliasing leaves it undetermined.

        A row with an unseen level is NaN too, with a warning. For a response such as log(y), `back` gives y's
        "median" or, if the fit was made with `smearing=True`, its "mean".
        """
        return self._in_units(self._predictions(Predictor(self.estimate), data, options), back)[0]

    def predict_interval(
        self,
        data: Any,
        kind: str = "prediction",
        level: float | None = None,
        *,
        weight: Any = None,
        back: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> Floats:
        """A row (low, high) for each row: for a new observation, or with "confidence" for the mean.

        After a weighted fit, a new observation's weight comes from `data`, or is `weight`: a number, or one for each
        row. With `back="median"` the ends are in the units of y, for a response such as log(y).
        """
        if back == "mean":
            raise LeastwiseError('A smeared mean has no interval. Use back="median".')
        if weight is not None and kind == "confidence":
            raise LeastwiseError("A confidence interval does not depend on a new observation's weight. Leave it out.")
        if not np.ndim(weight):
            values = self._predictions(Predictor(self.estimate, self._interval(kind, level, weight)), data, options)
        else:
            predict = Predictor(self.estimate, self._interval("confidence", level))
            values = predict.widened(self._predictions(predict, data, options), weight)
        return self._in_units(values, back)[1:].T

    def _interval(self, kind: str, level: float | None, weight: float | None = None) -> Interval:
        return Interval(kind, self.level if level is None else level, weight)

    def _predictions(self, predict: Predictor, data: Any, options: ReadOptions) -> Floats:
        return predict.over(predict.rows(data, options))

    def _in_units(self, values: Floats, back: str | None) -> Floats:
        return values if back is None else in_own_units(self.estimate, values, back)

    def at(self, values: Mapping[str, Any], **options: Unpack[ReadOptions]) -> Point:
        """The prediction at one point, with its interval and a note if it is an extrapolation."""
        return predict_at(self.estimate, values, options)

    def _points(self, at: At) -> list[Point]:
        given = at if isinstance(at, Sequence) else [at]
        return [point if isinstance(point, Point) else self.at(point) for point in given]

    def write_predictions(
        self,
        data: Any,
        output: PathLike | BinaryIO,
        interval: str | None = None,
        level: float | None = None,
        **options: Unpack[ReadOptions],
    ) -> "Scored":
        """Stream every row of `data`, with its prediction, to a CSV, Parquet or xlsx path, or to a binary file."""
        from leastwise.output.scored import write_scored

        predict = Predictor(self.estimate, None if interval is None else self._interval(interval, level), back=True)
        return write_scored(predict, predict.rows(data, options, whole_rows=True), output, self._inputs)

    def score(self, data: Any, **options: Unpack[ReadOptions]) -> score.Score:
        """RMSE, MAE and R² on data that has the response."""
        return score.score(self.estimate, rows_observed(self.estimate.design, data, options, fitted=False))

    # Inference

    def loss(self, coef: Any = None) -> float:
        """J(θ) = ½‖Xθ − y‖², weighted if the fit was, at the estimate or at `coef`."""
        return likelihood.loss(self.estimate, coef)

    def loglik_at(self, coef: Any = None, sigma: float | None = None) -> float:
        """The Gaussian log-likelihood. `coef` defaults to the estimate, and `sigma` to the best one for `coef`."""
        return likelihood.log_likelihood(self.estimate, coef, sigma)

    def test(self, statement: str | Sequence[str]) -> hypothesis.HypothesisTest:
        """The F test of linear equations among the coefficients, such as "a = b" or "a = 0, b + c = 1"."""
        return hypothesis.wald_test(self.estimate, statement)

    def compare(self, other: "Fit", nested: bool | None = None) -> comparison.Comparison:
        """F, likelihood ratio, AIC and BIC. Pass `nested=True` for a nesting that the terms' names do not show."""
        if not isinstance(other, Fit):
            raise LeastwiseError(f"A fit can be compared only with another fit, not with {type(other).__name__}.")
        return comparison.compare(self, other, nested)

    def anova(self) -> "pl.DataFrame":
        """The type II table, with the residuals last. Its tests use the errors of the fit."""
        import polars as pl

        schema = {"term": str, "df": int, "sum_sq": float, "f": float, "p": float}
        return pl.DataFrame([vars(row) for row in anova.anova(self.estimate)], schema=schema)

    def diagnose(self, data: Any, **options: Unpack[ReadOptions]) -> Diagnosis:
        """Test the model's assumptions on the data that it was fitted to."""
        return diagnostics.diagnose(self.estimate, rows_observed(self.estimate.design, data, options))

    def influence(self, data: Any, **options: Unpack[ReadOptions]) -> "pl.DataFrame":
        """Each fitted row's place, fitted value, residual, leverage and Cook's distance."""
        import polars as pl

        return pl.concat(self.influence_batches(data, **options))

    def influence_batches(self, data: Any, **options: Unpack[ReadOptions]) -> Iterator["pl.DataFrame"]:
        """The same a batch at a time, for more rows than memory holds."""
        from leastwise.output.row_table import row_frames

        return row_frames(self.estimate, rows_observed(self.estimate.design, data, options))

    # Pictures

    def plot(
        self,
        data: Any,
        ax: Any = None,
        *,
        at: At = (),
        forecast: int = 0,
        seed: int = 0,
        **options: Unpack[ReadOptions],
    ) -> Any:
        """The line through the points; for several predictors, observed against fitted and the coefficients."""
        from leastwise.output.plots import figures

        sample = draw_sample(self.estimate, rows_observed(self.estimate.design, data, options), seed)
        return figures.on_axes(figures.fit_panels(self, sample, self._points(at), forecast), ax)

    def plot_diagnostics(self, data: Any, ax: Any = None, *, seed: int = 0, **options: Unpack[ReadOptions]) -> Any:
        """Residuals against fitted, normal Q–Q, the histogram, scale–location and leverage."""
        from leastwise.output.plots import figures

        sample = draw_sample(self.estimate, rows_observed(self.estimate.design, data, options), seed)
        return figures.on_axes(figures.diagnostic_panels(self, sample), ax)

    def plot_descent(self, ax: Any = None) -> Any:
        """The loss by step and, for two coefficients, the path over the loss contours."""
        from leastwise.output.plots import figures

        return figures.on_axes(figures.descent_panels(self), ax)

    def plot_events(self, term: str | None = None, ax: Any = None) -> Any:
        """An event study: the coefficients of an interaction with a category, level by level, with their intervals."""
        from leastwise.output.plots import events, figures

        return figures.on_axes(events.event_panels(self, term), ax)

    def plot_path(self, ax: Any = None) -> Any:
        """The estimates and the cross-validated error against the penalty."""
        from leastwise.output.plots import figures, path

        return figures.on_axes(path.path_panels(self), ax)

    def plot_learning_rates(self, rates: Sequence[float] | None = None, ax: Any = None, *, steps: int = 40) -> Any:
        """The textbook descent at each rate: by default one too small, one right and one that oscillates."""
        from leastwise.output.plots import figures

        return figures.on_axes(figures.rate_panels(self, rates, steps), ax)

    def save_plot(
        self,
        data: Any,
        path: PathLike,
        *,
        at: At = (),
        diagnose: bool = False,
        forecast: int = 0,
        seed: int = 0,
        **options: Unpack[ReadOptions],
    ) -> None:
        """Write `plot` as PNG, SVG or PDF, with the descent's panels if any, and with `diagnose` those too."""
        from leastwise.output.plots import figures

        image_format, rows = figures.format_of(path), rows_observed(self.estimate.design, data, options)
        with replacing(path, (*self._inputs, *rows.paths)) as file:
            sample = draw_sample(self.estimate, rows, seed)
            panels = figures.fit_panels(self, sample, self._points(at), forecast)
            panels += figures.descent_panels(self) if self.descent else []
            panels += figures.diagnostic_panels(self, sample) if diagnose else []
            figures.write(panels, file, image_format)

    def report(
        self,
        data: Any,
        path: PathLike,
        *,
        at: At = (),
        seed: int = 0,
        command: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> None:
        """Write one HTML file with the equation, its meaning, the tables, the findings and the plots."""
        from leastwise.output.report import check_report_name, command_for, report_html

        check_report_name(path)
        points, rows = self._points(at), rows_observed(self.estimate.design, data, options, reread=True)
        data_path = os.fspath(data) if isinstance(data, str | os.PathLike) else None
        with replacing(path, (*self._inputs, *rows.paths)) as file:
            diagnosis = diagnostics.diagnose(self.estimate, rows) if self.estimate.offers("diagnostics") else None
            command = command or command_for(self, data_path, os.fspath(path), points, options)
            file.write(report_html(self, draw_sample(self.estimate, rows, seed), diagnosis, points, command).encode())


def _frozen(values: Floats) -> Floats:
    values = values.copy()
    values.flags.writeable = False
    return values
