"""What a fit says about its serial noise."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from leastwise.estimators.estimate import Ability, Estimate, Section
from leastwise.support.arrays import Floats
from leastwise.support.wording import number

_INDEPENDENT: tuple[Ability, ...] = ("moments", "diagnostics", "likelihood", "r2")


@dataclass(frozen=True, kw_only=True)
class SerialNoise(Section):
    kind = "serial noise"

    rho: float  # 1 for a random walk
    share: float  # of the variance, that is not white
    time: str | None  # None for the order of the rows
    step: str
    column_deviations: Floats | None  # these two are of the columns before they were whitened
    term_size: float

    def lacks(self, estimate: Estimate) -> Mapping[Ability, str]:
        reason = "independent noise, and this fit's is serial. Fit without --noise, or use test()."
        return dict.fromkeys(_INDEPENDENT, reason)

    def notes(self, estimate: Estimate) -> Iterator[str]:
        if not self.time:
            yield "The noise takes the rows in the order of the data. If that is not their order in time, give --time."
        if self.rho == 1:
            yield (
                "The noise includes a random walk, so the fit gives the level at which a series starts. σ and "
                "prediction intervals are for its average spread over the fitted rows, and it grows beyond them."
            )
        if estimate.design.spec.errors.kind.startswith("hc"):
            yield "These robust errors take the noise's correlation as known, so on a short series they are too small."
        yield "R² and the likelihood are undefined: they would not compare with those of another fit."

    def statistics(self, estimate: Estimate) -> list[tuple[str, str]]:
        spec = estimate.design.spec
        text = "a random walk" if self.rho == 1 else f"AR(1), ρ = {number(self.rho)}"
        if self.rho < 1 and self.time:
            text += f" at a step of {self.step} in {self.time}"
        if spec.noise == "serial":
            text = f"{1 - self.share:.0%} white; the rest {text}"
        return [("Noise", f"{text}, within {spec.unit}" if spec.unit else text)]

    def record(self, estimate: Estimate) -> dict[str, Any]:
        kind = estimate.design.spec.noise
        return {"noise": {"kind": kind, "rho": self.rho} if kind == "ar1" else {"kind": kind}}

    @property
    def label(self) -> str:
        return "generalised least squares"

    @property
    def deviations(self) -> Floats | None:
        return self.column_deviations

    @property
    def size_of_terms(self) -> float:
        return self.term_size
