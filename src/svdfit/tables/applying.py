"""Reading new data as the training data were read."""

import contextlib
import math
from dataclasses import replace
from typing import Any

from svdfit.errors import SvdfitError, require_choice, warn
from svdfit.tables.design import Design, build
from svdfit.tables.encoding import Encoding
from svdfit.tables.kinds import TEXT, survey
from svdfit.tables.levels import Census, Matcher
from svdfit.tables.names import counted, find, listing, quoted
from svdfit.tables.opening import open_table
from svdfit.tables.roles import Roles
from svdfit.tables.table import Reader, Request


def apply(trained: Encoding, new: Any, unseen: str, y: Any, weights: Any) -> Design:
    require_choice("unseen", unseen, ("nan", "zero"))
    reader = open_table(new, [])
    roles, arrays = Roles.split(reader, y, weights, None)
    columns, extra = _matched(trained, reader, roles)
    spelt = dict(zip(trained.columns, columns)) if trained.kinds else {}
    kinds = {
        spelt[name]: kind._replace(order=reader.dates or kind.order) if kind.name == "date" else kind
        for name, kind in trained.kinds.items()
    }
    known_labels = {name.casefold() for name in [*trained.labels, *reader.row_names]}
    labels = {name for name in extra if name.casefold() in known_labels}
    as_text = [*(name for name, kind in kinds.items() if kind.name == "category"), *labels]
    reader.streamed &= not (reader.mapped and columns == reader.names)
    first = reader.first(as_text)
    roles.learn_kinds(reader, first, as_text)
    if not reader.streamed and (others := [n for n in extra if first.stored.get(n) == "text" and n not in labels]):
        with contextlib.suppress(SvdfitError):  # an extra column may hold anything
            texts = [name for name, kind in survey(reader, first, others, as_text).items() if kind == TEXT]
            labels.update(name for name, counts in Census(texts, ()).count(first, None).items() if counts.labels_rows)
    encoding = Encoding(columns, kinds, [name for name in extra if name in labels])
    if encoding.categories:
        _warn_of_unseen_levels(reader, encoding, unseen)
    fill = math.nan if unseen == "nan" else 0.0
    design = build(reader, first, encoding, roles, arrays, as_text=as_text, notes=[], unseen=fill)
    trained_name = {} if columns == trained.columns else dict(zip(columns, trained.columns))
    order = [trained_name.get(name, name) for name in reader.names] if trained_name else reader.names
    return replace(design, encoding=trained, _order=order)


def _matched(trained: Encoding, reader: Reader, roles: Roles) -> tuple[list[str], list[str]]:
    """The model's columns as the reader spells them, and the reader's columns that play no part."""
    if reader.names == trained.columns:
        return reader.names, []
    columns = find(trained.columns, [name for name in reader.names if name not in trained.lookalikes], reader.title)
    needed = {*columns, *roles.names}
    return columns, [name for name in reader.names if name not in needed]


def _warn_of_unseen_levels(reader: Reader, encoding: Encoding, unseen: str) -> None:
    names = list(encoding.categories)
    census = Census(names, kept=names)
    tallies = reader.reduce(census.count, census.merge, Request(names, names), None)
    problems = []
    for name, kind in encoding.categories.items():
        matcher = Matcher(kind.levels)
        if strangers := {cell: count for cell, count in tallies[name].used.items() if matcher.index(cell) < 0}:
            problems.append(f"{listing(strangers, 4)} in {quoted(name)} ({counted(sum(strangers.values()), 'row')})")
    if problems:
        more = f"; and in {counted(len(problems) - 5, 'more column')}" if len(problems) > 5 else ""
        outcome = "Those rows get NaN" if unseen == "nan" else "They count as none of the known levels"
        warn(f"Levels not seen in training: {'; '.join(problems[:5])}{more}. {outcome}.")
