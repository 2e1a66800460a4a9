"""Many fits as files: a saved model, tables, plots and the report."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from leastwise.data.options import ReadOptions, check_options
from leastwise.data.source import Source, source
from leastwise.errors import LeastwiseError
from leastwise.many.counting import cautions_among
from leastwise.many.results import GroupResults
from leastwise.output.atomic import PathLike, replacing
from leastwise.result.documents import check_room
from leastwise.result.request import AskedOptions, Request
from leastwise.support import limits
from leastwise.support.wording import listed

if TYPE_CHECKING:
    from leastwise.many.documents import Answered
    from leastwise.output.plots.figures import Panel


class GroupFiles(GroupResults):
    def save(self, path: PathLike) -> None:
        """Write the fits as JSON, for `lw.load` and the command. It holds moments, and no rows."""
        from leastwise.many.saving import fits_content
        from leastwise.output.saving import document_text

        text = document_text(fits_content(self._labels, self._responses, self._notes))
        if len(text) > limits.MODEL_BYTES:
            raise LeastwiseError(
                f"These fits are larger than a saved model can be ({limits.MODEL_BYTES >> 30} GB). Write their table "
                "with --output, or fit and save some groups at a time with --where."
            )
        with replacing(path, self._inputs) as file:
            file.write(text.encode())

    def save_table(self, path: PathLike, *, data: Any = None, **asked: Unpack[AskedOptions]) -> None:
        """Write `table` as .csv, .tsv or .parquet; or as .xlsx, after every fit's answers as for `Fit.save_table`."""
        check_room(path, Request.split(asked)[0])
        answered, _, inputs = self._ask(data, asked, every_fit=True)
        self._write_table(answered, path, inputs)

    def _ask(self, data: Any, asked: AskedOptions, every_fit: bool = False) -> tuple["Answered", Any, tuple[str, ...]]:
        """With the data, opened so that it can be read again, and the files that must not be written over."""
        from leastwise.many.digest import FITS_SHOWN
        from leastwise.many.documents import ask_each

        request, options = Request.split(asked)
        check_options(options)
        if data is not None and not (self._responses[0].design.formula.is_positional and isinstance(data, tuple)):
            data = source(data, reread=bool(request.asked), **options)
        inputs = (*self._inputs, *request.paths, *(data.paths if isinstance(data, Source) else ()))
        return ask_each(self._members, request, data, None if every_fit else FITS_SHOWN), data, inputs

    def _write_table(self, answered: "Answered", path: PathLike, inputs: tuple[str, ...]) -> None:
        from leastwise.many.documents import workbook
        from leastwise.output.frames import is_workbook, write_frames, write_sheets

        if is_workbook(path):
            frames = {"Table": self.table(), "Statistics": self.statistics()}
            write_sheets(workbook(answered, frames, self._all_notes), path, inputs)
        else:
            write_frames([self.table()], path, inputs)

    def plot(
        self,
        data: Any,
        ax: Any = None,
        *,
        keys: Sequence[Any] | None = None,
        seed: int = 0,
        **options: Unpack[ReadOptions],
    ) -> Any:
        """Small multiples: `Fit.plot` for each of `keys`, or for the first twelve fits."""
        from leastwise.output.plots import figures

        return figures.on_axes(self._panels(data, keys, seed, options), ax)

    def save_plot(
        self,
        data: Any,
        path: PathLike,
        *,
        keys: Sequence[Any] | None = None,
        seed: int = 0,
        **asked: Unpack[AskedOptions],
    ) -> None:
        """Write `plot`, or the pictures of the first fits' answers to a question, as PNG, SVG or PDF."""
        answered, data, inputs = self._ask(data, asked)
        if answered and keys is not None:
            raise LeastwiseError("keys= is for the picture of the fits. For one's answer, use fits[key].save_plot.")
        self._write_plot(answered, data, keys, path, inputs, seed)

    def _write_plot(
        self,
        answered: "Answered",
        data: Any,
        keys: Sequence[Any] | None,
        path: PathLike,
        inputs: tuple[str, ...],
        seed: int,
    ) -> None:
        from leastwise.many.documents import Showing
        from leastwise.many.plots import size_for
        from leastwise.output.plots import figures

        image_format, showing = figures.format_of(path), Showing(self._members, answered, data, seed)
        panels = [panel for name in answered for panel in showing.panels(name)]
        panels = panels or self._panels(data, keys, seed, {})
        with replacing(path, inputs) as file:
            figures.write(panels, file, image_format, size_for(len(panels)))

    def report(
        self, data: Any, path: PathLike, *, seed: int = 0, command: str | None = None, **asked: Unpack[AskedOptions]
    ) -> None:
        """Write one HTML file: the first fits' answers as for `Fit.report`, the plot, the digest and its `command`."""
        answered, opened, inputs = self._ask(data, asked)
        self._write_report(answered, opened, path, inputs, seed, command or self._command(data, path, asked))

    def _command(self, data: Any, path: PathLike, asked: AskedOptions) -> str:
        """What makes the report again: that of one fit, with the groups and all the responses."""
        from leastwise.output.recipe import command_for

        fit, design, (request, options) = self._responses[0].example, self._responses[0].design, Request.split(asked)
        if len(self._responses) > 1:
            text = f"cbind({', '.join(self.responses)}) ~{design.formula.text.partition('~')[2]}"
            design = replace(design, spec=replace(design.spec, formula=replace(design.formula, text=text)))
        whole = replace(fit, estimate=replace(fit.estimate, design=design))
        keywords: Any = {"by": self.by or None, **options}
        data_path = os.fspath(data) if isinstance(data, str | os.PathLike) else None
        command = command_for(whole, data_path, os.fspath(path), request.flags(), keywords, request.keywords())
        return command.replace("\nfit = lw.fit(", "\nfit = lw.fit_by(") if self.by else command

    def _write_report(
        self, answered: "Answered", data: Any, path: PathLike, inputs: tuple[str, ...], seed: int, command: str
    ) -> None:
        from leastwise.many.documents import Showing, notes_on

        asked = Showing(self._members, answered, data, seed).sections()
        panels = [] if any(section.panels for section in asked) else self._panels(data, None, seed, {})
        title = listed(self.responses, 3) + (f" by {listed(self.by)}" if self.by else "")
        digest = self._digest((), {}, cautions_among(notes_on(answered)))
        digest.write_page(title, asked, panels, command, path, inputs)

    def _panels(self, data: Any, keys: Sequence[Any] | None, seed: int, options: ReadOptions) -> list["Panel"]:
        from leastwise.many.plots import chosen_keys, group_panels

        chosen = [(*self._members.find(key), self[key]) for key in chosen_keys(self, keys)]
        caption = f"The first {len(chosen)} of {len(self):,} fits" if keys is None and len(chosen) < len(self) else ""
        return group_panels(self._members, chosen, caption, data, options, seed, {})
