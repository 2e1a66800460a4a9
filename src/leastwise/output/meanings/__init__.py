"""What a fit says, in plain sentences, starting with the formula's first term. Association, never cause."""

import math
from collections.abc import Sequence
from functools import cached_property

from leastwise.design.design import Design
from leastwise.design.formula.terms import label_of
from leastwise.design.rows import Rows
from leastwise.estimators.folds.section import Validation
from leastwise.inference.after.answer import Answer
from leastwise.inference.events.staggered import Events
from leastwise.inference.result import Result
from leastwise.output.meanings.asked import AnswerSentences
from leastwise.output.meanings.evidence import Evidence
from leastwise.output.meanings.findings import Findings
from leastwise.output.meanings.relations import Relation
from leastwise.output.meanings.units import Contrast, Units
from leastwise.output.meanings.verdicts import Verdicts
from leastwise.support.frozen import frozen
from leastwise.support.wording import counted, listed, number, printable

_MOST_SENTENCES = 6
_MOST_NAMES = 5
_TITLE = 70  # characters


@frozen
class Meanings:
    fit: Result
    rows: Rows  # the fitted ones

    @property
    def design(self) -> Design:
        return self.fit.estimate.design

    def title(self) -> str:
        response = self._units.response
        names = list(dict.fromkeys(each.name for relation in self._evidence.relations for each in relation.predictors))
        if self.fit.estimate.section(Events):
            names.insert(0, "treatment")
        titles = [f"{response} by {listed(names, 3 if len(names) == 3 else 2)}", f"{response} by {listed(names, 1)}"]
        *_, shortest = titles = list(map(printable, titles if names else [response]))
        return next((title for title in titles if len(title) <= _TITLE), shortest[: _TITLE - 1] + "…")

    def lead(self) -> list[str]:
        """The main finding, any interaction that qualifies it, and how well the model fits."""
        findings = list(map(self._findings.sentence, self._leading)) or [self._without_relation()]
        return list(map(printable, [*findings, self._quality()]))

    def others(self) -> list[str]:
        return list(map(printable, self._others))

    def proviso(self) -> str:
        formula, spec, relations = self.design.formula, self.design.spec, self._evidence.relations
        effects, sentences = [":".join(each) for each in formula.absorbed], []
        has_others = len({each for relation in relations for each in relation.predictors}) > 1
        held = ["holds the model's other predictors equal"] if has_others else []
        if formula.offsets:
            held.append(f"leaves {listed([each.label for each in formula.offsets])} as it is")
        if effects:
            held.append(f"allows for the effects of {listed(effects)}")
        if held:
            sentences.append(f"Each comparison {listed(held)}.")
        if self._units.logarithm and self.fit.estimate.target == "mean":
            sentences.append(f"Percentages and ratios compare geometric means of {self._units.response}.")
        if spec.weights:
            sentences.append("The fit counts each row by its weight.")
        if not self.fit.estimate.is_testable:
            sentences.append("This fit has no tests, so nothing here says how certain a difference is.")
        if formula.instrumented:
            instruments = listed([label_of(term) for term in formula.instruments])
            sentences.append(
                f"An instrumented estimate is an effect only if {instruments} can reach the response in no other way."
            )
        else:
            sentences.append(
                "These are associations in this data. They do not show that changing one thing would change another."
            )
        return printable(" ".join(sentences))

    def of_answers(self, answers: Sequence[Answer]) -> list[str]:
        """One to three sentences for the answers to one question, the main one first."""
        return list(map(printable, AnswerSentences(self._units).sentences(answers)))

    @cached_property
    def _units(self) -> Units:
        return Units(self.fit.estimate)

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence(self.fit, self.rows)

    @cached_property
    def _verdicts(self) -> Verdicts:
        return Verdicts(self._evidence)

    @cached_property
    def _findings(self) -> Findings:
        return Findings(self._evidence, self._verdicts, self._units)

    @cached_property
    def _leading(self) -> list[Relation]:
        evidence, verdicts = self._evidence, self._verdicts
        if self.fit.estimate.section(Events) or not evidence.relations:
            return []
        first = evidence.relations[0]
        interactions = sorted(filter(verdicts.is_found, evidence.above(first)), key=verdicts.strength, reverse=True)[:1]
        if verdicts.is_aliased(first):  # as in a difference in differences, whose effects absorb it
            estimated = (each for each in evidence.above(first) if not verdicts.is_aliased(each))
            return interactions or [next(estimated, first)]
        return [first, *interactions] if verdicts.is_found(first) else [*interactions, first]

    @cached_property
    def _others(self) -> list[str]:
        evidence, verdicts, found = self._evidence, self._verdicts, []
        unclear, aliased, left_out = list[str](), list[str](), list[str]()
        for relation in (each for each in evidence.relations if each not in self._leading):
            if verdicts.is_left_out(relation):
                left_out.append(relation.label)
            elif verdicts.is_aliased(relation):
                aliased.append(relation.label)
            elif verdicts.is_unclear(relation):
                is_qualified = any(map(verdicts.is_found, evidence.above(relation)))
                unclear.append(f"{relation.label} overall" if is_qualified else relation.label)
            else:
                found.append(relation)
        if len(found) > _MOST_SENTENCES:
            found.sort(key=verdicts.strength, reverse=True)
        lists = {
            "The table also has {}.": [relation.label for relation in found[_MOST_SENTENCES:]],
            "The data shows no clear association with {}.": unclear,
            "The data cannot tell {} apart from the rest of the model.": aliased,
            "The penalty leaves out {}.": left_out,
        }
        rest = (text.format(listed(labels, _MOST_NAMES)) for text, labels in lists.items() if labels)
        return [*map(self._findings.sentence, found[:_MOST_SENTENCES]), *rest]

    def _without_relation(self) -> str:
        estimate, units = self.fit.estimate, self._units
        if events := estimate.section(Events):
            effect = Contrast(*(events.columns(estimate)[key][-1] for key in ("estimate", "low", "high")))
            if math.isnan(effect.value):
                return "The overall effect of the treatment is not identified."
            change = units.stated(effect) + effect.doubt
            return f"From their start on, and against the controls, {units.subject} of treated units is {change}."
        if self.design.intercept:
            return f"The {estimate.target} of {self._modelled} is {number(self.fit.coef[0])}."
        return f"The model has only absorbed effects for {self.design.response}."

    @property
    def _modelled(self) -> str:
        return f"{self.design.response} less its offset" if self.design.formula.offsets else self.design.response

    def _quality(self) -> str:
        fit, rows, error = self.fit, counted(self.fit.n, "row"), self._units.error
        if (validation := fit.estimate.section(Validation)) and validation.rmse >= 0 and not validation.within:
            return f"In cross-validation on {rows}, a prediction is typically off by {error(validation.rmse)}."
        if not (fit.r2 >= 0 and fit.estimate.squares.centred and self.design.formula.terms) or math.isnan(fit.sigma):
            return f"The fit uses {rows}."
        share = "over 99.9%" if 0.999 < fit.r2 < 1 else f"{fit.r2:.{int(not 0.01 < fit.r2 < 0.99)}%}"
        typical = "" if self.design.spec.weights else f", and is typically off by {error(fit.sigma)}"
        return f"Over {rows}, the model accounts for {share} of the variation in {self._modelled}{typical}."
