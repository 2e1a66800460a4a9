"""A fit for each group or response, with everything that a user can ask of them together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from leastwise.design.spec import column_names
from leastwise.errors import LeastwiseError
from leastwise.estimators.notes import data_notes
from leastwise.many.files import GroupFiles
from leastwise.many.group_fits import GroupFits
from leastwise.many.predictions import GroupPredictions
from leastwise.many.questions import GroupQuestions
from leastwise.opening import FitOptions
from leastwise.result import Fit
from leastwise.support.wording import printable_note


def fit_by(formula: str, data: Any, by: str | Sequence[str], **options: Unpack[FitOptions]) -> "Fits":
    """Fit a formula to each group of rows that share their values of `by`, which is one column or several.

    The rows may be in any order. The data and the keywords are those of `fit`.
    """
    from leastwise.many.grouped import fit_groups
    from leastwise.many.opening import open_rereadable

    if not column_names(by, "by"):
        raise LeastwiseError("by= names no column. Give the column that tells the groups apart, or use lw.fit.")
    rows, estimator = open_rereadable(formula, data, options, by)
    census, labels, responses = fit_groups(rows, estimator)
    return Fits(
        labels, tuple(responses), tuple(map(printable_note, data_notes(responses[0].design, census))), rows.paths
    )


@dataclass(frozen=True, eq=False, repr=False)
class Fits(GroupFiles, GroupPredictions, GroupQuestions):
    """Fits by group, by response or by both, in the order of the levels. It is immutable.

    `fits[key]` is a whole `Fit`. A key is the group's value, or a tuple of them; with several responses, the
    response's name comes last. A group that could not be fitted is in `failures` and the tables, but is not a key.
    """

    @classmethod
    def of_responses(cls, fits: Sequence[Fit]) -> "Fits":
        """From fits of several responses to the same columns."""
        return cls(None, tuple(map(GroupFits.of_one, fits)), (), fits[0]._inputs)
