"""The tree that the parser builds: factors, and the algebra of terms around them."""

from leastwise.design.formula.expressions import SPLINES, Call, Expression, Name, spelt
from leastwise.support.frozen import frozen

MISSING_LEVEL = "(missing)"


@frozen
class Factor:
    """What a term multiplies: a column, a transform, a polynomial, a spline or a category."""

    label: str
    expression: Expression
    degree: int = 0  # of poly()
    categorical: bool = False  # by C(), cut() or a season; a bare column of text is a category too
    baseline: str | None = None
    keeps_missing: bool = False  # as a level
    is_offset: bool = False

    @property
    def column(self) -> str | None:
        """The column, if the factor takes it as it is. A category that is worked out counts as a column of its own."""
        is_plain = isinstance(self.expression, Name) and not self.degree
        return spelt(self.expression) if is_plain or self.categorical else None

    @property
    def is_stored(self) -> bool:
        """Whether the data holds that column."""
        return isinstance(self.expression, Name) and not (self.degree or self.expression.lag)

    @property
    def width(self) -> int:
        """How many columns it makes, if it is numeric."""
        match self.expression:
            case Call(function, _, knots) if knots and function in SPLINES:
                return knots.count + (1 if function == "ns" else knots.degree)
        return self.degree or 1


@frozen
class Constant:
    present: bool
    place: int


@frozen
class Dot:
    pass


@frozen
class Combination:
    """Operands joined by `+` and `-`, by `*` and `/`, by `%in%` or by `:`. Each has its operator and its place."""

    operands: tuple[tuple[str, int, "Terms"], ...]


@frozen
class Crossing:
    base: "Terms"
    order: int
    place: int


Terms = Factor | Constant | Dot | Combination | Crossing


@frozen
class Typed:
    """Pieces of a formula's text, from which to write another."""

    response: str
    effects: str  # with their '|'
    factors: dict[Factor, str]


@frozen
class Syntax:
    """response ~ terms | absorbed | instrumented ~ instruments"""

    text: str
    responses: dict[Factor, str]  # each with the formula for it alone
    terms: Terms
    absorbed: tuple[tuple[str, ...], ...]  # for each effect, the columns whose combinations are its levels
    slopes: tuple[tuple[str, ...], ...]  # and those on which each level has a slope of its own
    derived_effects: tuple[Factor, ...]  # those of their columns that are worked out, each named by its label
    instrumented: Terms | None
    instruments: Terms | None
    names: tuple[str, ...]  # every column named, in order
    typed: Typed
    has_dot: bool
    has_pi: bool = False  # taken for 3.14..., which is wrong if the data has a column of that name
