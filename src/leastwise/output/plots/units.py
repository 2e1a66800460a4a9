"""A transformed response, such as log(sales), drawn in its column's own units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.design.design import Design
from leastwise.estimators.estimate import Estimate
from leastwise.prediction.back import BackTransform
from leastwise.prediction.predictor import centre_of
from leastwise.support.arrays import Floats


@dataclass(frozen=True)
class Units:
    """With no way `back`, those of the model."""

    name: str
    back: BackTransform | None = None

    @classmethod
    def of(cls, design: Design) -> "Units":
        back = BackTransform.of(design.spec)
        return cls(back.column if back else design.response, back)

    def __call__(self, values: Any) -> Floats:
        """From some values, or from a row of estimates and the rows of their low and high ends."""
        given = np.asarray(values, float)
        return self.back(np.atleast_2d(given)).reshape(given.shape) if self.back else given

    @property
    def is_logged(self) -> bool:
        return self.back is not None and any(step.operation in ("log", "log2", "log10") for step in self.back.curve)

    def centre(self, estimate: Estimate) -> str:
        """What a fitted value is: a mean comes back as a median."""
        return centre_of(estimate) if self.back and self.back.curve and estimate.target == "mean" else estimate.target
