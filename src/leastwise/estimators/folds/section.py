"""What cross-validation adds to an estimate."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from leastwise.design.spec import Spec
from leastwise.estimators.estimate import Estimate, Section
from leastwise.estimators.folds.scheme import Scheme, kept_whole
from leastwise.support.wording import counted, listed, number


@dataclass(frozen=True)
class Validation(Section):
    """The error on rows that were held out."""

    kind = "validation"

    rmse: float  # NaN if no row could be predicted
    folds: int
    lacking: tuple[str, ...] = ()  # the columns that some training set could not estimate
    unpredicted: int = 0  # rows whose absorbed effects their training set does not determine
    within: bool = False  # the rows were what the effects of the whole data leave
    scheme: Scheme = "plain"

    @property
    def title(self) -> str:
        return "Held-out within" if self.within else "Held-out RMSE"

    def description(self, spec: Spec) -> str:
        if isinstance(spec.folds, str):
            return f"{self.folds:,} folds by {spec.folds}"
        if self.scheme == "forward":
            return f"{self.folds:,} folds forward in {spec.time}, each predicted from the earlier rows"
        whole = f" that keep each {column} whole" if (column := kept_whole(spec, self.scheme)) else ""
        return f"{self.folds:,} random folds{whole}, seed {spec.seed or 0}"

    def notes(self, estimate: Estimate) -> Iterator[str]:
        spec = estimate.design.spec
        if self.scheme == "forward":
            if spec.seed is not None:
                yield "The folds go forward in time, so the seed does not change them."
        elif not isinstance(spec.folds, str) and (others := spec.errors.clusters[1:]):
            yield f"The folds keep each {spec.errors.clusters[0]} whole, but not each {listed(others)}."
        if self.lacking:
            yield (
                f"With some fold held out, the other rows gave no estimate for {listed(self.lacking)}, so that fold "
                "was predicted as if it were zero."
            )
        if self.unpredicted and math.isnan(self.rmse):
            yield (
                "The held-out error is undefined, since no row's absorbed effects can be estimated from the other "
                "folds. Give --folds a column that cuts across the effects' levels."
            )
        elif self.unpredicted:
            yield (
                f"The held-out error leaves out {counted(self.unpredicted, 'row')} whose absorbed effects cannot be "
                "estimated from the other folds."
            )
        if self.within:
            yield (
                "The held-out error is of what the effects leave, and those were estimated from all the rows. For "
                "the error on new rows, give --folds."
            )

    def statistics(self, estimate: Estimate) -> list[tuple[str, str]]:
        return [(self.title, f"{number(self.rmse)} ({self.description(estimate.design.spec)})")]

    def record(self, estimate: Estimate) -> dict[str, Any]:
        return {"cv": {"rmse": self.rmse, "folds": self.folds}}
