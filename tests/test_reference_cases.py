"""The cases in ../shared, through the command's own option parsing."""

import json
import math

import pytest
from conftest import CASES

import leastwise as lw
from leastwise.command.actions import perform
from leastwise.command.arguments import parse_arguments

FOUND = [
    pytest.param(case, id=f"{file.stem}/{case['name']}")
    for file in sorted(CASES.glob("*.json"))
    for case in json.loads(file.read_text("utf-8"))
]
ABSENT = pytest.param(None, marks=pytest.mark.skip(reason="the reference cases in ../shared are absent"))


def flattened(value):
    return value if isinstance(value, list) else [value]


@pytest.mark.parametrize("case", FOUND or [ABSENT])
def test_case(case, capsys):
    data, *rest = case["args"]
    given = parse_arguments(["fit", str(CASES / data), *rest, "--json"])
    if "refused" in case:
        with pytest.raises(lw.LeastwiseError) as error:
            perform(given, [])
        message = str(error.value).replace(str(CASES / data), "").casefold()
        assert [word for word in case["refused"] if word.casefold() not in message] == []
        return
    perform(given, [])
    result = json.loads(capsys.readouterr().out)
    for path, expected in case["expect"].items():
        section, _, key = path.partition(".")
        found = [entry[key] for entry in flattened(result[section])] if key else [result[section]]
        for got, want in zip(found, flattened(expected), strict=True):
            if isinstance(want, float):
                assert math.fabs(got - want) <= 10.0 ** -case["digits"] * (abs(want) or 1), path
            else:
                assert got == want, path
    assert all(word.casefold() in " ".join(result["notes"]).casefold() for word in case.get("notes", []))
