"""From rows to a model: the passes that a fit takes, in order."""

from dataclasses import replace

from leastwise.design.census import Census
from leastwise.design.rows import Reader, Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators import least_squares as normal
from leastwise.estimators.descent import stochastic, textbook, tuned
from leastwise.estimators.descent.settings import GradientDescent, Method, StochasticDescent
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.notes import notes_for
from leastwise.inference.sandwich import Errors, robust_errors
from leastwise.model.model import Model
from leastwise.moments.system import System
from leastwise.moments.tally import Tally, tally
from leastwise.support.wording import counted, listed, quoted


def check_request(method: Method, errors: Errors) -> None:
    if isinstance(method, StochasticDescent) and errors.kind != "classical":
        raise LeastwiseError("Stochastic descent gives no standard errors. Drop --errors, or use --method exact.")


def fit_rows(rows: Rows, method: Method, errors: Errors, level: float) -> Model:
    if isinstance(method, StochasticDescent):
        return _by_stochastic_descent(rows, method, level)
    # A stream cannot be read again if the fast route falls short, so it takes the precise one from the start.
    counted_rows = tally(rows, precise=not rows.repeatable)
    system = system_of(rows.reader, counted_rows)
    estimate, could_improve = normal.solve(system)
    if could_improve:
        counted_rows = tally(rows, precise=True)
        system = system_of(rows.reader, counted_rows)
        estimate, _ = normal.solve(system)
    model = model_of(system, counted_rows.census, estimate, method, level)
    if errors.kind == "classical" or not (model.converged and model.df_resid and model.rank):
        return model
    return replace(model, robust=robust_errors(model, rows, errors))


def system_of(reader: Reader, counted_rows: Tally) -> System:
    check_rows(counted_rows.census)
    assert counted_rows.moments
    design = reader.design(counted_rows.census)
    return System(design, counted_rows.moments.select(design.layout))


def model_of(system: System, census: Census, exact: Estimate, method: GradientDescent | None, level: float) -> Model:
    estimate = exact
    if method:
        estimate = (tuned if method.learning_rate is None else textbook).descend(system, method)
    notes = notes_for(system.design, census, estimate, system)
    return Model(
        system.design, estimate, system, census.rows, census.skipped, system.moments.log_weights, None, level, notes
    )


def _by_stochastic_descent(rows: Rows, method: StochasticDescent, level: float) -> Model:
    rows.reader.check(Census())
    census = rows.census()
    check_rows(census)
    design = rows.reader.design(census)
    estimate, log_weights = stochastic.descend(rows, design, method)
    notes = notes_for(design, census, estimate, None)
    return Model(design, estimate, None, census.rows, census.skipped, log_weights, None, level, notes)


def check_rows(census: Census) -> None:
    if census.rows:
        return
    if census.skipped:
        gaps = listed([f"{count:,} in {quoted(name)}" for name, count in census.missing.items()])
        raise LeastwiseError(
            f"No rows are left to fit: each has a missing value ({gaps}). Fill or leave out those columns."
        )
    if census.weightless:
        raise LeastwiseError(f"No rows are left to fit: the weight is zero on all {counted(census.weightless, 'row')}.")
    raise LeastwiseError("The data has no rows to fit. Check that there are observations under the column names.")
