"""A fit: an estimate, with everything that a user can ask of it. Heavy libraries load when their method is called."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from leastwise.data.options import ReadOptions, check_options
from leastwise.design.new_data import rows_observed
from leastwise.errors import LeastwiseError
from leastwise.inference import likelihood
from leastwise.output import record, summary
from leastwise.output.atomic import PathLike, replacing
from leastwise.output.topics import Topic
from leastwise.result.documents import check_room, write_plot, write_report, write_table
from leastwise.result.predictions import At, Predictions
from leastwise.result.questions import Questions
from leastwise.result.reported import Reported
from leastwise.result.request import AskedOptions, Request
from leastwise.support.wording import for_terminal

if TYPE_CHECKING:
    import polars as pl

    from leastwise.inference import comparison, hypothesis
    from leastwise.inference.diagnostics import Diagnosis


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Predictions, Questions, Reported):
    """A fitted model. It is immutable and holds no rows, so a method that needs them takes the data again.

    What is undefined is NaN, and `notes` says why. `n_skipped` counts the rows left out for a missing value.
    """

    def __getitem__(self, name: str) -> record.Coefficient:
        """One coefficient by name, as in `fit["height"].estimate`."""
        return record.coefficient(self, name)

    __iter__ = None  # or Python would take a fit for a sequence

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

    def table(self, level: float | None = None) -> pl.DataFrame:
        """The coefficient table, as a polars frame."""
        import polars as pl

        return pl.DataFrame(record.term_columns(self, level))

    def effects(self) -> pl.DataFrame:
        """The absorbed effects, a row for each level."""
        import polars as pl

        from leastwise.transforms.effects.effects import Effects

        if not (effects := self.estimate.section(Effects)):
            raise LeastwiseError("Only a fit with absorbed effects has them. Write y ~ x | firm.")
        return pl.DataFrame(effects.table())

    def path(self) -> pl.DataFrame:
        """The estimates at each penalty tried."""
        import polars as pl

        from leastwise.estimators.penalised.estimate import penalty_of

        return pl.DataFrame(penalty_of(self.estimate).path_table(self.estimate))

    def cv_curve(self) -> pl.DataFrame:
        """The cross-validated error at each penalty tried."""
        import polars as pl

        from leastwise.estimators.penalised.estimate import penalty_of

        return pl.DataFrame(penalty_of(self.estimate).curve_table())

    def to_markdown(self, level: float | None = None) -> str:
        """The coefficient table as Markdown."""
        return summary.coefficient_table(self, level).markdown()

    def to_latex(self, level: float | None = None) -> str:
        """The coefficient table as a LaTeX tabular."""
        from leastwise.output.latex import latex_table

        return latex_table(summary.coefficient_table(self, level))

    def to_html(self, level: float | None = None) -> str:
        """The coefficient table as HTML."""
        return summary.coefficient_table(self, level).html()

    def save_table(self, path: PathLike, *, data: Any = None, **asked: Unpack[AskedOptions]) -> None:
        """Write the coefficients as .csv, .tsv or .parquet; or as .xlsx, with sheets of the statistics and notes.

        A workbook starts with the answers to any questions, as for `report`. `slopes` and `diagnose` need the `data`.
        """
        request, options = Request.split(asked)
        check_room(path, request)
        check_options(options)
        rows = None if data is None else rows_observed(self.estimate.design, data, options, reread=True)
        inputs = (*self._inputs, *request.paths, *(rows.paths if rows else ()))
        write_table(self, request.topics(self, rows), path, inputs)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, for `lw.load` and the command. It holds no rows."""
        from leastwise.output import saving

        text = saving.to_text(self)
        with replacing(path, self._inputs) as file:
            file.write(text.encode())

    # Inference

    def loss(self, coef: Any = None) -> float:
        """J(θ) = ½‖Xθ − y‖², weighted if the fit was, at the estimate or at `coef`."""
        return likelihood.loss(self.estimate, coef)

    def loglik_at(self, coef: Any = None, sigma: float | None = None) -> float:
        """The Gaussian log-likelihood. `coef` defaults to the estimate, and `sigma` to the best one for `coef`."""
        return likelihood.log_likelihood(self.estimate, coef, sigma)

    def test(self, statement: str | Sequence[str]) -> hypothesis.HypothesisTest:
        """The F test of linear equations among the coefficients, such as "a = b" or "a = 0, b + c = 1"."""
        from leastwise.inference import hypothesis

        return hypothesis.wald_test(self.estimate, statement)

    def compare(self, other: Fit, nested: bool | None = None) -> comparison.Comparison:
        """F, likelihood ratio, AIC and BIC. Pass `nested=True` for a nesting that the terms' names do not show."""
        if not isinstance(other, Fit):
            raise LeastwiseError(f"A fit can be compared only with another fit, not with {type(other).__name__}.")
        from leastwise.inference import comparison

        return comparison.compare(self, other, nested)

    def anova(self) -> pl.DataFrame:
        """The type II table, with the residuals last. Its tests use the errors of the fit."""
        import polars as pl

        from leastwise.inference import anova

        schema = {"term": str, "df": int, "sum_sq": float, "f": float, "p": float}
        return pl.DataFrame([vars(row) for row in anova.anova(self.estimate)], schema=schema)

    def diagnose(self, data: Any, **options: Unpack[ReadOptions]) -> Diagnosis:
        """Test the model's assumptions on the data that it was fitted to."""
        from leastwise.inference import diagnostics

        return diagnostics.diagnose(self.estimate, rows_observed(self.estimate.design, data, options))

    def influence(self, data: Any, **options: Unpack[ReadOptions]) -> pl.DataFrame:
        """Each fitted row's place, fitted value, residual, leverage and Cook's distance."""
        import polars as pl

        return pl.concat(self.influence_batches(data, **options))

    def influence_batches(self, data: Any, **options: Unpack[ReadOptions]) -> Iterator[pl.DataFrame]:
        """The same a batch at a time, for more rows than memory holds."""
        from leastwise.output.row_table import row_frames

        rows = rows_observed(self.estimate.design, data, options, reread=self.estimate.df_absorbed > 0)
        return row_frames(self.estimate, rows)

    # Pictures

    def plot(
        self,
        data: Any,
        ax: Any = None,
        *,
        at: At = (),
        forecast: int | pl.DataFrame = 0,
        seed: int = 0,
        **options: Unpack[ReadOptions],
    ) -> Any:
        """The line through the points; for several predictors, observed against fitted and the coefficients."""
        from leastwise.output.plots import figures
        from leastwise.output.plots.sample import draw_sample

        sample = draw_sample(self.estimate, rows_observed(self.estimate.design, data, options), seed)
        return figures.on_axes(figures.fit_panels(self, sample, self._points(at), forecast), ax)

    def plot_diagnostics(self, data: Any, ax: Any = None, *, seed: int = 0, **options: Unpack[ReadOptions]) -> Any:
        """Residuals against fitted, normal Q–Q, the histogram, scale–location and leverage."""
        from leastwise.output.plots import figures
        from leastwise.output.plots.sample import draw_sample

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

    def save_plot(self, data: Any, path: PathLike, *, seed: int = 0, **asked: Unpack[AskedOptions]) -> None:
        """Write `plot`, or the pictures of the questions that `report` takes, as PNG, SVG or PDF.

        Any descent's panels follow, and with `diagnose` those too. `forecast` may be the frame that a forecast gave.
        """
        from leastwise.output.plots import figures

        figures.format_of(path)
        ahead, drawn = asked.get("forecast"), list[Topic]()
        if isinstance(ahead, int) and not ahead:
            del asked["forecast"]
        elif {"time", "estimate", "low", "high"} <= set(getattr(ahead, "columns", ())):
            del asked["forecast"]
            drawn.append(Topic("forecast", "", (), {}, draw=lambda sample: figures.fit_panels(self, sample, (), ahead)))
        request, options = Request.split(asked)
        rows = rows_observed(self.estimate.design, data, options, reread=request.reads_rows)
        topics = [*drawn, *request.topics(self, rows)]
        write_plot(self, topics, rows, path, (*self._inputs, *request.paths), seed)

    def report(
        self, data: Any, path: PathLike, *, seed: int = 0, command: str | None = None, **asked: Unpack[AskedOptions]
    ) -> None:
        """Write one HTML file with the equation, its meaning, the tables, the findings and the plots.

        It starts with the answers to any of the command's questions, such as `forecast=12` or `means="g"`.
        """
        from leastwise.output.recipe import command_for
        from leastwise.output.report import check_report_name

        check_report_name(path)
        request, options = Request.split(asked)
        rows = rows_observed(self.estimate.design, data, options, reread=True)
        topics = request.topics(self, rows)
        data_path = os.fspath(data) if isinstance(data, str | os.PathLike) else None
        command = command or command_for(self, data_path, os.fspath(path), request.flags(), options, request.keywords())
        write_report(self, topics, rows, path, (*self._inputs, *request.paths), seed, command)
