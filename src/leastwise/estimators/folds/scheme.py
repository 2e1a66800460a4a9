"""How a model's folds are made, so that the rows held out are as new to the fit as those that it will predict."""

from typing import Literal

from leastwise.design.spec import Spec

# "plain" is by the column given, by cluster, or by row.
Scheme = Literal["plain", "units", "forward"]


def scheme_of(spec: Spec) -> Scheme:
    if isinstance(spec.folds, str):
        return "plain"
    unit = None if spec.unit in spec.by else spec.unit  # a group of one unit is a single series
    wholes = {*spec.errors.clusters[:1], *filter(None, [unit])} - set(spec.by)
    # A unit that is held out whole has no estimate of its effect.
    crossings = [{part.label for part in spec.parts_of(whole)} for whole in wholes]
    can_deal = bool(wholes) and not any(each <= set(effect) for each in crossings for effect in spec.formula.absorbed)
    if can_deal:
        return "plain" if spec.errors.clusters else "units"
    return "forward" if spec.time else "plain"


def kept_whole(spec: Spec, scheme: Scheme) -> str | None:
    """The column whose groups random folds deal."""
    return spec.unit if scheme == "units" else next(iter(spec.errors.clusters), None)


def held_out_count(spec: Spec, parts: int) -> int:
    """Forward in time, the first part is only trained on."""
    return parts - 1 if scheme_of(spec) == "forward" else parts
