"""Which columns a model reads, and as what."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from leastwise.data.batch import Part
from leastwise.data.header import folded, locate
from leastwise.data.schema import Wanted, settle
from leastwise.data.source import Source
from leastwise.design.formula import expressions as tree
from leastwise.design.formula.arithmetic import parse_expression
from leastwise.design.formula.exogeneity import check_exogeneity
from leastwise.design.formula.expressions import Call, Chain, Expression, Lag, Name, lags_in, names_in
from leastwise.design.formula.parser import parse, parse_groups
from leastwise.design.formula.syntax import Factor, Syntax
from leastwise.design.formula.terms import Formula, expand
from leastwise.design.functions.conditions import compared_by_value
from leastwise.design.functions.gaps import coverable
from leastwise.design.spec import Spec
from leastwise.errors import LeastwiseError
from leastwise.support.frozen import frozen
from leastwise.support.wording import listed, printable


def spec_for(syntax: Syntax, data: Source, **fields: Any) -> Spec:
    """Settles what only the header can: what '.', pi and codes stand for, and whether the weights are a column."""
    weights, expression = fields.get("weights"), None
    with suppress(LeastwiseError):
        expression = parse_expression(weights, "weight") if weights else None
    spec = Spec(_without_terms(syntax), **fields)
    if syntax.has_pi or "pi" in f"{weights} {spec.where}" or not isinstance(expression, Name | None):
        header = header_of(data, syntax.names)
        is_column = expression is None or folded(weights or "") in map(folded, header)
        spec = replace(spec, weights_are_a_column=is_column, knows_pi="pi" not in header)
        syntax = parse(syntax.text, spec.knows_pi)
    spec = replace(spec, formula=_without_terms(syntax), derived=_derived(syntax, spec, data))
    reserved = [*spec.groupings, *spec.grouping_inputs, *spec.formula.slope_columns]
    reserved += names_in(spec.weighting) if spec.weighting else ()
    dot = data.parts.ask_first(partial(_dot_columns, syntax, reserved)) if syntax.has_dot else ()
    spec = replace(spec, formula=expand(syntax, dot))
    check_exogeneity(spec.formula, syntax.typed, partial(_has_powers, data))
    roles = Roles(spec)
    if roles.lags:
        _check_order_is_known(spec)
        spec = replace(spec, unit_step=None, unit_spans_groups=None if spec.by and spec.unit else False)
    if compared := [name for expression in roles.expressions for name in compared_by_value(expression)]:
        spec = replace(spec, value_labels=data.parts.ask_first(partial(_value_labels, syntax.names, compared)))
    return spec


def _without_terms(syntax: Syntax) -> Formula:
    """The terms come last, since '.' stands for the columns that have no other role."""
    bare = Formula(syntax.text, (), {}, (), True)
    return replace(bare, absorbed=syntax.absorbed, slopes=syntax.slopes, derived_effects=syntax.derived_effects)


def _derived(syntax: Syntax, spec: Spec, data: Source) -> tuple[str, ...]:
    """The effects and clusters to work out. A column that has the very name wins."""
    names = [factor.label for factor in syntax.derived_effects]
    for cluster in spec.errors.clusters:
        with suppress(LeastwiseError):  # what cannot be parsed can only be a column
            if parse_groups(cluster, spec.knows_pi) != (Factor(cluster, Name(cluster)),):
                names.append(cluster)
    header = set(map(folded, header_of(data, list(syntax.names[:1])))) if names else set()
    return tuple(name for name in dict.fromkeys(names) if folded(name) not in header)


def _has_powers(data: Source, name: str) -> bool:
    column = settle(data, Wanted((name,)))[name]
    return column.kind == "number" and column.levels_seen > 2


def _check_order_is_known(spec: Spec) -> None:
    if spec.panel_hints and not spec.time:
        raise LeastwiseError(
            f"The rows are grouped by {printable(listed(spec.panel_hints))}, as in a panel, so the row above may not "
            "be the one that a lag or a difference needs. Name the column of times with --time, and the one that tells "
            "whose series a row is in with --unit (time= and unit= in Python). A single series needs only --time."
        )


def _value_labels(names: Sequence[str], compared: list[str], part: Part) -> dict[str, dict[str, float]]:
    labelled = {folded(name): codes for name, codes in part.header(names).value_labels.items() if codes}
    return {name: dict(labelled[folded(name)]) for name in compared if folded(name) in labelled}


def header_of(data: Source, names: Sequence[str]) -> list[str]:
    """`names` helps to find it."""
    return data.parts.ask_first(lambda part: [name.strip() for name in part.header(names).names])


def _dot_columns(syntax: Syntax, reserved: list[str], part: Part) -> list[str]:
    """All but the response's and those that serve another purpose."""
    names = list(dict.fromkeys([*syntax.names, *reserved]))
    header, index, *_ = part.header(names)
    as_typed = dict(zip(locate(names, header, ""), names, strict=True))
    taken = {*(name for response in syntax.responses for name in names_in(response.expression)), *reserved}
    taken |= set(index) - set(names)
    if syntax.instrumented is not None:
        taken |= set(syntax.names)
    columns = [as_typed.get(position, cell.strip()) for position, cell in enumerate(header)]
    return [name for name in dict.fromkeys(columns) if name and name not in taken]


@frozen
class Roles:
    spec: Spec
    with_response: bool = True  # and with the instruments; a prediction needs neither
    lags_given: bool = False  # the data has a column such as lag(x) already

    @cached_property
    def formula(self) -> Formula:
        """Its terms are those to make columns for."""
        return self.spec.formula.with_instruments() if self.with_response else self.spec.formula

    @cached_property
    def responses(self) -> tuple[Factor, ...]:
        return tuple(self.formula.responses) if self.with_response else ()

    @cached_property
    def response_columns(self) -> list[str]:
        return [name for response in self.responses for name in names_in(response.expression)]

    @cached_property
    def expressions(self) -> list[Expression]:
        factors = (*self.responses, *self.formula.factors_and_offsets)
        others = (*self.spec.grouping_expressions, self.spec.weighting, self.spec.condition)
        return [*(factor.expression for factor in factors), *filter(None, others)]

    @cached_property
    def lags(self) -> dict[str, Lag]:
        return {name: lag for expression in self.expressions for name, lag in lags_in(expression).items()}

    @cached_property
    def needed(self) -> dict[str, None]:
        """The columns in which a gap keeps a row out. A new row needs no weight to be predicted."""
        weights = names_in(self.spec.weighting) if self.spec.weighting and self.with_response else ()
        times = [self.spec.time] if self.spec.time else []
        of_groups = (*self.formula.slope_columns, *self.spec.grouping_inputs)
        return dict.fromkeys([*self.response_columns, *self.formula.predictors, *of_groups, *weights, *times])

    @cached_property
    def needed_values(self) -> list[Expression]:
        """What a row must have a value for. The filter has its own rule for gaps."""
        factors = (*self.responses, *self.formula.factors_and_offsets)
        weights = [self.spec.weighting] if self.spec.weighting and self.with_response else []
        plain = map(Name, filter(None, [*self.formula.slope_columns, self.spec.time]))
        return [*(factor.expression for factor in factors), *self.spec.grouping_expressions, *weights, *plain]

    @cached_property
    def coverable(self) -> frozenset[str]:
        """The needed columns in which a row may have a gap and be kept, as with coalesce(x, 0)."""
        return coverable(self.needed_values)

    @cached_property
    def wanted(self) -> Wanted:
        stored = [factor for factor in self.formula.factors if factor.is_stored]
        worked_out = [each for each in self.expressions if not isinstance(each, Name) or each.lag]
        powers = [factor.expression for factor in self.formula.factors if factor.degree]
        numeric = [*worked_out, *powers, *(response.expression for response in self.responses), self.spec.weighting]
        uses = [
            use for each in numeric if each for use in _uses(each, "any" if each == self.spec.condition else "number")
        ]
        uses += [(self.spec.time, "number")] if self.spec.time else []
        uses += [(name, "number") for name in self.formula.slope_columns]
        uses += [(factor.label, "any") for factor in stored if not factor.categorical]
        uses += [(self.spec.condition.name, "any")] if isinstance(self.spec.condition, Name) else []
        lags = {} if self.lags_given else self.lags
        uses = [(lags[name].column, "number") if name in lags else (name, use) for name, use in uses]
        as_labels = [factor.column for factor in stored if factor.categorical and factor.column]
        first = (name for name in self.needed if name not in lags)
        names = dict.fromkeys([*first, *(name for name, _ in uses), *self.spec.groupings])
        return Wanted(
            tuple(names),
            as_numbers=frozenset(name for name, use in uses if use == "number"),
            as_labels=frozenset(as_labels),
            as_clocks=frozenset(name for name, use in uses if use == "clock"),
            uninterpreted=frozenset(names.keys() - {name for name, _ in uses}),
            groupings=self.spec.groupings,
            to_predict=not self.with_response,
        )


def _uses(expression: Expression, use: str) -> Iterator[tuple[str, str]]:
    """Each column, and whether it must be a "number" or a "clock", or may be of "any" kind since it is compared."""
    match expression:
        case Name(name, lag):
            yield name, "number" if lag else use
            return
        case Chain(_, ((operator, _), *_)):
            use = "any" if operator in tree.COMPARISONS else "number"
        case Call(function):
            use = "clock" if function in tree.CALENDAR else "any" if function == "is.na" else "number"
    for operand in tree.operands(expression):
        yield from _uses(operand, use)
