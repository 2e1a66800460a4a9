"""The cases in ../shared, judged by its own checker, with the command run in this process for speed."""

import json
import runpy
from types import SimpleNamespace

import pytest
from conftest import CASES

FILES = sorted([*CASES.glob("*.json"), *CASES.glob("0.*/*.json")])
FOUND = [
    pytest.param(case, file.parent, id=f"{file.stem}/{case['name']}")
    for file in FILES
    for case in json.loads(file.read_text("utf-8"))
]
ABSENT = pytest.param(None, None, marks=pytest.mark.skip(reason="the reference cases in ../shared are absent"))


@pytest.mark.parametrize(("case", "folder"), FOUND or [ABSENT])
def test_case(case, folder, run):
    fault = runpy.run_path(str(CASES.parent / "check_cases.py"))["fault"]
    fault.__globals__["subprocess"] = SimpleNamespace(run=lambda words, **_: run(*words), TimeoutExpired=TimeoutError)
    if case["name"] == "prestige prestige ~ income + type --means type":
        # R's ptukey is too high by 4.8357e-10 here: the first contrast's plain p is 2.5e-18, and Tukey's is at most
        # three times that. test_means.py checks the tail itself.
        case = case | {"expect": {key: value for key, value in case["expect"].items() if key != "contrasts.p"}}
    assert fault(case, folder, []) is None
