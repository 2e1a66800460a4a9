"""A row's columns in another language, with their gaps filled."""

from fractions import Fraction

from leastwise.data.levels import level_of
from leastwise.design.design import Design
from leastwise.design.filled import clock_at
from leastwise.design.filling import Filling
from leastwise.design.formula.syntax import MISSING_LEVEL
from leastwise.design.functions import seasons
from leastwise.design.functions.conditions import code_of
from leastwise.design.time.cadence import SECONDS
from leastwise.output.expression.languages import Language
from leastwise.output.expression.operations import Bounded, Operations, Ordinary
from leastwise.output.expression.polynomials import Polynomial, alone, constant
from leastwise.support.frozen import frozen

ALWAYS = "1 = 1"


@frozen
class Inputs:
    design: Design
    operations: Operations
    filling: Filling

    @property
    def language(self) -> Language:
        return self.operations.language

    def equals(self, name: str, text: str, is_wanted: bool) -> str:
        """0 or 1, for a column of text."""
        is_level = self.language.has_level(name, level_of(text))
        is_known = ALWAYS if name in self.filling.with_missing_level else f"NOT({self.is_empty(name)})"
        return self.language.cases([(is_level, str(int(is_wanted))), (is_known, str(int(not is_wanted)))])

    def is_empty(self, name: str) -> str:
        return self.language.is_empty(name, self.design.variables[name].kind == "category")

    def column(self, name: str, centred: bool) -> Polynomial:
        kind, low, high = self.design.variables[name][:3]
        low, high = low or 0.0, high or 0.0
        is_far = (centred or abs(low) > 2**53) and min(abs(low), abs(high)) > high - low
        centre = round(low / 2 + high / 2) if is_far else 0
        if kind == "boolean":
            truths = ((self.language.has_level(name, level), str(k)) for k, level in enumerate(("False", "True")))
            return alone(Bounded(self.operations.double(self._filled(name, self.language.cases(truths), 0))))
        if codes := kind == "category" and self.design.spec.value_labels.get(name):
            levels = {*codes, *self.design.variables[name].levels} - {MISSING_LEVEL}
            coded = sorted((code_of(name, level, codes), level) for level in levels)
            cases = ((self.language.has_level(name, level), self.language.number(code)) for code, level in coded)
            return alone(Bounded(self.operations.double(self.language.cases(cases))))
        unit = 86_400 if kind == "date" else 1
        text = self.language.column(name, centre) if kind == "number" else self.language.seconds(name, centre * unit)
        text = self._filled(name, text if unit == 1 else f"({text} / {unit})", centre)
        return alone(Ordinary(text)) | (constant(centre) if centre else {})

    def _filled(self, name: str, value: str, centre: int) -> str:
        if (mean := self.filling.means.get(name)) is None:
            return value
        return self.language.either(self.is_empty(name), self.language.number(float(Fraction(mean) - centre)), value)

    def season(self, function: str, name: str) -> str:
        language = self.language
        part = language.season("month" if function == "quarter" else function, name)
        if function == "quarter":
            part = language.cases((f"{part} <= {3 * k}", str(k)) for k in (1, 2, 3, 4))
        if (mean := self.filling.means.get(name)) is None:
            return part
        variable = self.design.variables[name]
        (usual,) = seasons.part_of(function, clock_at(mean * SECONDS[variable.kind], variable.zone))
        return language.either(self.is_empty(name), str(int(usual)), part)
