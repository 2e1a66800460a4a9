"""Many fits in one saved model. Records go as they are, so no group is solved until it is asked for."""

from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.design.block import Key
from leastwise.many.batched import Batched
from leastwise.many.counting import cautions_among
from leastwise.many.estimates import Estimates
from leastwise.many.group_fits import GroupFits
from leastwise.many.kernel import Precision
from leastwise.many.records import Records, record_type
from leastwise.many.sandwiches import Clusters, Sandwiches
from leastwise.many.series import GroupSeries, GroupStates
from leastwise.output import saving
from leastwise.output.plain import fields_from, plain, plain_fields, typed
from leastwise.result import Fit
from leastwise.support.arrays import Floats
from leastwise.support.wording import Caution, printable, printable_note

if TYPE_CHECKING:
    from leastwise.many.labels import Labels

Saved = tuple["Labels | None", tuple[GroupFits, ...], tuple[str, ...]]  # with the notes


def fits_content(labels: "Labels | None", responses: tuple[GroupFits, ...], notes: tuple[str, ...]) -> dict[str, Any]:
    responses = tuple(grouped.without_rows for grouped in responses)
    batched = responses[0].batched
    return {
        "groups": labels and labels.as_text(),
        "records": batched and _records_content(batched.records),
        "families": list(map(_response_content, responses)),
        "notes": notes,
        "cautions": cautions_among(notes),
    }


def _records_content(records: Records) -> dict[str, Any]:
    doubles = records.array.view(float).reshape(len(records.array), -1)
    return plain({"columns": list(records.columns.items()), "inputs": records.inputs, "doubles": doubles})


def _response_content(grouped: GroupFits) -> dict[str, Any]:
    return {
        "design": saving.design_content(grouped.design),
        "estimates": plain_fields(grouped.estimates),
        **(plain_fields(grouped.sandwiches) if grouped.sandwiches else {"meat": None}),
        "series": grouped.series and plain(grouped.series.settled()),
        "separate": [
            {"group": group, "fit": fit if isinstance(fit, str) else saving.fit_content(fit)}
            for group, fit in grouped.separate.items()
        ],
    }


def fits_from(content: dict[str, Any]) -> Saved:
    labels = None
    if content["groups"] is not None:
        from leastwise.many.labels import Labels

        labels = Labels.from_text(typed(content["groups"], dict[str, tuple[bool, list[str]]]))
    count = 1 if labels is None else len(labels)
    records = None if content["records"] is None else _records_from(content["records"], count)
    responses = tuple(_response_from(saved, records, count) for saved in content["families"])
    by = tuple(labels.columns) if labels else ()
    if {(grouped.design.spec.by, grouped.design.names) for grouped in responses} != {(by, responses[0].design.names)}:
        raise ValueError("the responses and the groups disagree")
    cautions = typed(content.get("cautions", []), list[str])  # format 2 kept none
    notes = (Caution(note) if note in cautions else note for note in typed(content["notes"], list[str]))
    return labels, responses, tuple(map(printable_note, notes))


def _records_from(content: dict[str, Any], count: int) -> Records:
    columns = dict(typed(content["columns"], list[tuple[Key, Precision]]))
    inputs = typed(content["inputs"], tuple[str, ...])
    array = typed(content["doubles"], Floats).view(record_type(len(columns), len(inputs))).reshape(count)
    return Records(columns, inputs, array)


def _response_from(content: dict[str, Any], records: Records | None, count: int) -> GroupFits:
    design = saving.design_from(content["design"])
    sandwiches = None
    if content["meat"] is not None:
        fourth, clusters = content.get("fourth_moments"), content.get("clusters")
        sandwiches = Sandwiches(
            typed(content["meat"], Floats),
            None if fourth is None else typed(fourth, Floats),
            None if clusters is None else typed(clusters, Clusters),
        )
    separate: dict[int, Fit | str] = {
        range(count)[saved["group"]]: printable(fit)
        if isinstance(fit := saved["fit"], str)
        else Fit(*saving.fit_from(fit))
        for saved in content["separate"]
    }
    blank, terms = Estimates.undefined(len(design.names), count), len(design.layout) - 1
    for name, values in vars(
        Estimates(**fields_from(content["estimates"], Estimates, "cv_rmse", "p_bootstrap"))
    ).items():
        if values is not None:
            np.copyto(getattr(blank, name), values, casting="no")  # or it does not fit
    for group, fit in separate.items():
        if isinstance(fit, Fit):
            blank.put_resampled(group, fit, design.names)
    is_complete = records.columns.keys() >= set(design.layout) if records else len(separate) == count
    if not is_complete or (sandwiches and not sandwiches.has_shape(count, terms, design.spec.errors)):
        raise ValueError("the design and the records disagree")
    states = None if content.get("series") is None else typed(content["series"], GroupStates)
    if states and states.cohorts.shape != (count,):
        raise ValueError("the groups and their states disagree")
    batched = Batched(design, records) if records else None
    return GroupFits(design, blank, separate, batched, sandwiches, states and GroupSeries(states))
