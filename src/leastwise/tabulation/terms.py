"""The coefficients of several fits, matched into rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from leastwise.errors import LeastwiseError
from leastwise.output.latex import joined
from leastwise.result import Fit
from leastwise.support.wording import quoted, suggestion
from leastwise.tabulation.estimands import REFERENCE, Entry, Estimand, Levels, categories, coefficients
from leastwise.tabulation.names import Labels, spellings_of


class Terms:
    def __init__(self, fits: Sequence[Fit], level: float | None) -> None:
        self.designs = [fit.estimate.design for fit in fits]
        self.columns = [_by_estimand(fit, level) for fit in fits]
        self.rows = _in_order(self.columns)
        # Both take no account of baselines.
        self._spellings, self._versions = defaultdict[object, list[str]](list), defaultdict[object, set[Estimand]](set)
        for estimand, name, _, _ in (each for column in self.columns for each in column.values()):
            self._spellings[estimand.powers, estimand.levels].append(name)
            self._versions[estimand.powers, estimand.levels].add(estimand)
        self._baselines = defaultdict[object, set[Levels]](set)  # by family
        for row in self.rows:
            self._baselines[row.family].add(row.baselines)

    @property
    def names(self) -> set[str]:
        return {name for spellings in self._spellings.values() for name in spellings}

    def label(self, row: Estimand, labels: Labels) -> str:
        """With its baseline, if other rows measure the same term from elsewhere."""
        label = labels(*self._spellings[row.powers, row.levels])
        is_reference = all(column[row].numbers == REFERENCE for column in self.columns if row in column)
        if len(self._baselines[row.family]) == 1 or is_reference or not row.baselines:
            return label
        return joined([label, " vs " + ", ".join(level for _, level in row.baselines)])

    def named(self, names: Sequence[str]) -> list[Estimand]:
        """A term stands for all its columns, in every fit."""
        known, found = self._known() if names else {}, []
        for name in names:
            if not (spellings := spellings_of(name, known)):
                raise LeastwiseError(f"No fit has a term {quoted(name)}. {suggestion(name, known, 'terms')}")
            chosen = set().union(*(known[spelling] for spelling in spellings))
            found += [row for row in self.rows if row in chosen]
        return list(dict.fromkeys(found))

    def _known(self) -> dict[str, set[Estimand]]:
        families = defaultdict[object, set[Estimand]](set)
        for row in self.rows:
            families[row.family].add(row)
        known, bare = defaultdict[str, set[Estimand]](set), defaultdict[str, set[Estimand]](set)
        for design, column in zip(self.designs, self.columns, strict=True):
            for estimand, name, _, _ in column.values():
                known[name] |= self._versions[estimand.powers, estimand.levels]
            for term, family in dict.fromkeys((each.term, each.estimand.family) for each in column.values()):
                if term is not None:
                    known[design.terms[term].label] |= families[family]
                    if design.formula.terms[term] == tuple(factors := categories(design, term)):  # g for C(g)
                        bare[":".join(factor.column or "" for factor in factors)] |= families[family]
        return {**bare, **known}

    def disputed_baselines(self) -> dict[str, dict[str, list[int]]]:
        """For each category that the fits measure from different levels, the fits that use each."""
        users: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for k, column in enumerate(self.columns):
            for category, level in dict.fromkeys(pair for estimand in column for pair in estimand.baselines):
                users[category][level].append(k)
        return {name: levels for name, levels in users.items() if len(set(map(tuple, levels.values()))) > 1}


def _by_estimand(fit: Fit, level: float | None) -> dict[Estimand, Entry]:
    """A fit may hold one column twice, as in a:b + I(a*b). The one with an estimate takes the row."""
    found: dict[Estimand, Entry] = {}
    for each in coefficients(fit, level):
        if (earlier := found.get(each.estimand)) and isinstance(each.numbers, dict):
            if isinstance(earlier.numbers, dict):  # a penalty shares the effect between them
                each = each._replace(estimand=Estimand(((each.name, 0),)))
        elif earlier:
            continue
        found[each.estimand] = each
    return found


def _in_order(columns: Sequence[dict[Estimand, Entry]]) -> list[Estimand]:
    """As they first appear, but with a term's levels together and in their own order."""
    families: dict[object, dict[Levels, list[Estimand]]] = defaultdict(lambda: defaultdict(list))
    for column in columns:
        for (family, baselines), rows in groupby(column, lambda estimand: (estimand.family, estimand.baselines)):
            families[family][baselines] = list(_merged(families[family][baselines], list(rows)))
    return [row for versions in families.values() for rows in versions.values() for row in rows]


def _merged(known: list[Estimand], rows: list[Estimand]) -> Iterator[Estimand]:
    """Each new row goes before the known one that follows it."""
    before: dict[Estimand, list[Estimand]] = {row: [] for row in known}
    waiting: list[Estimand] = []
    for row in rows:
        if row in before:
            before[row], waiting = waiting, []
        else:
            waiting.append(row)
    for row in known:
        yield from (*before[row], row)
    yield from waiting
