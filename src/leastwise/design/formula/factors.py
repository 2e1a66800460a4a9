"""The grammar of one factor: a column, a transform, or a function that makes several columns."""

from dataclasses import replace

from leastwise.design.formula import expressions as tree
from leastwise.design.formula.arithmetic import ExpressionParser
from leastwise.design.formula.cursor import TRUTHS
from leastwise.design.formula.expressions import Call, Chain, Knots, Name, Shorthand, names_in, spelt
from leastwise.design.formula.syntax import Factor
from leastwise.support import limits

_BASELINE_WORDS = ("baseline", "base", "ref", "reference")
_HIGHEST_SPLINE_DEGREE = 5


class FactorParser(ExpressionParser):
    def factor(self) -> Factor:
        start, position = self.token, self.position
        factor = self._factor()
        if any(names_in(factor.expression)):
            return factor
        if not (self.knows_pi and any(token.is_word("pi") for token in self.tokens[position : self.position])):
            raise self.fault("This term uses no column. Remove it; the intercept is the constant term.", start)
        self.position, self.knows_pi = position, False  # a term cannot be constant, so pi is a column
        return self.factor()

    def _factor(self) -> Factor:
        function = self.token.text
        if self.calls("C", "factor", "as.factor"):
            factor = self.category()
        elif self.calls("poly"):
            factor = self.polynomial()
        elif self.calls(*tree.SPLINES):
            factor = self.spline(function)
        elif self.calls("cut"):
            factor = self.cut()
        elif self.calls("sunab"):
            factor = self.adoption()
        elif self.calls("offset"):
            inside = self.condition()
            factor = Factor(f"offset({spelt(inside)})", Call("", inside), is_offset=True)
        elif self.calls("I"):
            inside = self.condition()
            is_power = isinstance(inside, Chain) and inside.rest[0][0] == "^"
            factor = Factor(spelt(inside) if is_power else f"I({spelt(inside)})", Call("", inside))
        elif self.take("!"):
            negated = self.value()
            return Factor(label := f"!{spelt(negated)}", Shorthand(label, Call("not", negated)))
        elif self.token.kind in ("name", "backticks"):
            value = self.value()
            return Factor(spelt(value), value, categorical=isinstance(value, Call) and value.function in tree.SEASONS)
        else:
            raise self.expected("a column name")
        self.close()
        return factor

    def polynomial(self) -> Factor:
        base = self.condition()
        if not self.take(","):
            raise self.expected("',' and a degree, as in poly(x, 3)")
        self.keyword("degree")
        degree = self.whole_number(limits.POWER)
        if self.take(","):
            if not (self.keyword("raw") and TRUTHS.get(self.token.text)):
                raise self.fault("poly() gives the plain powers, so its only option is raw=TRUE. Remove this.")
            self.advance()
        return Factor(f"poly({spelt(base)}, {degree})", base, degree=degree)

    def adoption(self) -> Factor:
        start = self.arithmetic()
        if not self.take(","):
            raise self.expected("',' and the time, as in sunab(start, year)")
        time = self.arithmetic()
        if self.token.is_symbol(","):
            raise self.fault("sunab() takes only the start and the time; its reference period is -1. Remove this.")
        label = f"sunab({spelt(start)}, {spelt(time)})"
        since = Shorthand(label, Call("sunab", Chain(time, (("-", start),))))
        return Factor(label, since, categorical=True, baseline=tree.REFERENCE_LEVEL)

    def category(self) -> Factor:
        if self.calls("cut"):
            inside = self.cut().expression
            self.close()
        else:
            inside = self.condition()
        factor = Factor(f"C({spelt(inside)})", inside, categorical=True)
        while self.take(","):
            if self.keyword("missing"):
                factor = replace(factor, keeps_missing=self.truth())
            elif factor.baseline is None:
                factor = replace(factor, baseline=self.baseline())
            else:
                raise self.expected("missing=TRUE, or no more options")
        if factor.keeps_missing and not isinstance(inside, Name):
            raise self.fault("Only a column's own gaps can be a level. Write C(column, missing=TRUE).")
        return factor

    def baseline(self) -> str:
        wrapped = self.calls("Treatment")
        self.keyword(*_BASELINE_WORDS)
        sign = "-" if self.take("-") else ""
        if self.token.kind in ("symbol", "end"):
            raise self.expected("a level, as in C(g, baseline='b')")
        level = sign + self.advance().text
        if wrapped:
            self.close()
        return level

    def spline(self, function: str) -> Factor:
        start, inside = self.token, self.condition()
        df, degree, given, ends = 0, 3, None, None
        while self.take(","):
            if self.keyword("knots"):
                given = self.increasing(strictly=False)
            elif self.keyword("Boundary.knots", "boundary"):
                if len(ends := self.increasing()) != 2:
                    raise self.fault("A spline's boundary is two numbers, as in boundary=c(0, 100).", start)
            elif function == "bs" and self.keyword("degree"):
                degree = self.whole_number(_HIGHEST_SPLINE_DEGREE)
            elif not df and (self.keyword("df") or self.token.kind == "number"):
                df = self.whole_number(limits.KNOTS)
            else:
                raise self.expected(
                    "df=, knots=, degree= or boundary=" if function == "bs" else "df=, knots= or boundary="
                )
        least = 1 if function == "ns" else degree
        count = max(df - least, 0) if given is None else len(given)
        if df not in (0, count + least) or not (df or given or function == "bs"):
            raise self.fault(f"Give {function}() either knots=c(...) or a df of {least} or more.", start)
        if given and ends and not ends[0] <= given[0] <= given[-1] <= ends[1]:
            raise self.fault("The knots must lie inside the boundary. Move them, or widen it.", start)
        settings = {"df": given is None and df, "knots": _vector(given), "degree": degree != 3 and degree}
        text = "".join(f", {name}={value}" for name, value in (settings | {"boundary": _vector(ends)}).items() if value)
        call = Call(function, inside, Knots(count, given, ends, degree, text=text))
        return Factor(spelt(call), call)

    def cut(self) -> Factor:
        inside = self.condition()
        if not self.take(","):
            raise self.expected("',' and the breaks, as in cut(age, c(0, 18, 65, Inf))")
        self.keyword("breaks")
        start = self.token
        if self.token.kind == "number":
            knots = Knots(self.whole_number(limits.KNOTS) - 1, text=f", {start.text}")
        else:
            breaks = self.increasing(infinite=True)
            knots = Knots(len(breaks) - 2, breaks[1:-1], (breaks[0], breaks[-1]), text=f", {_vector(breaks)}")
        if knots.count < 1:
            raise self.fault(
                "cut() needs two intervals or more. Give more breaks, with -Inf or Inf at the ends.", start
            )
        while self.take(","):
            option = self.token.text
            if not self.keyword("right", "include.lowest"):
                raise self.expected("right= or include.lowest=")
            value = self.truth()
            knots = replace(knots, closed_right=value) if option == "right" else replace(knots, closed_ends=value)
            knots = replace(knots, text=f"{knots.text}, {option}={str(value).upper()}")
        call = Call("cut", inside, knots)
        return Factor(spelt(call), call, categorical=True)

    def increasing(self, strictly: bool = True, infinite: bool = False) -> tuple[float, ...]:
        start, bracket, values = self.token, self.starts_list(), list[float]()
        while not values or (bracket and self.take(",")):
            sign = -1 if self.take("-") else 1
            is_finite = self.token.kind == "number" and float(self.token.text) < float("inf")
            if not (is_finite or (infinite and self.token.is_word("Inf", "inf"))):
                raise self.expected("a number, as in c(10, 20)")
            values.append(sign * float(self.advance().text))
        if bracket:
            self.close(bracket)
        if len(values) > limits.KNOTS or (strictly and len(set(values)) < len(values)):
            raise self.fault(f"These must be different numbers, and at most {limits.KNOTS} of them.", start)
        return tuple(sorted(values))


def _vector(values: tuple[float, ...] | None) -> str:
    return f"c({', '.join(f'{value:.15g}'.replace('inf', 'Inf') for value in values)})" if values else ""
