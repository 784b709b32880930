"""Learning an Encoding from the table that a model is fitted on."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from svdfit.errors import SvdfitError, require_choice
from svdfit.sources.base import check_length
from svdfit.sources.matrices import Array, find_not_finite
from svdfit.tables.design import Design, build
from svdfit.tables.encoding import Encoding
from svdfit.tables.kinds import NUMBER, TEXT, Kind, read_numbers, survey
from svdfit.tables.levels import Census, Matcher, Tally, choose_levels, require_groups
from svdfit.tables.names import as_names, listing, require_distinct
from svdfit.tables.opening import open_table
from svdfit.tables.roles import Roles, named, usable_rows
from svdfit.tables.table import Reader, Request, Table

_NOTES = {
    "dropped": "Left out as asked",
    "empty": "Left out because they are empty",
    "label": "Took as row labels",
    "category": "Coded as categories",
    "constant": "Left out because they have one level",
    "merged": "Merged with a level that differs only in letter case or spacing",
    "number": "Read text as numbers",
    "boolean": "Read as 1 for true and 0 for false",
    "date": "Read as days since 1970-01-01",
    "duration": "Read as days",
}


def prepare(
    data: Any,
    *,
    y: Any = None,
    weights: Any = None,
    groups: Any = None,
    drop: Iterable[str] = (),
    categorical: Iterable[str] = (),
    levels: str = "reference",
    complete: bool = False,
) -> Design:
    """A table as numbers, with every row kept and gaps as NaN.

    `y`, `weights` and `groups` are column names or checked arrays. `levels` says which levels get an indicator:
    all but the first ("reference"), "all", or all in the first category only ("first-all"). With "labels", text and
    dates label the rows unless they are named in `categorical`. Levels come from the rows that a model will use,
    which with `complete` excludes rows with gaps.
    """
    require_choice("levels", levels, ("reference", "all", "first-all", "labels"))
    drop = as_names(drop)
    reader = open_table(data, drop)
    return learn(reader, Roles.split(reader, y, weights, groups), drop, categorical, levels, complete)


def learn(
    reader: Reader,
    given: tuple[Roles, dict[str, Array]] | None = None,
    drop: Iterable[str] = (),
    categorical: Iterable[str] = (),
    levels: str = "reference",
    complete: bool = False,
) -> Design:
    roles, arrays = given or (Roles([], [], []), {})
    found: dict[str, list[str]] = defaultdict(list)  # column names under the keys of _NOTES
    found["dropped"] = [name for name in named(reader, drop) if name not in roles.names]
    outside = {*found["dropped"], *roles.names}
    coded = named(reader, categorical)
    if clash := set(coded).intersection(roles.targets + roles.weights):
        raise SvdfitError(f"Column {listing(clash)} must be a number. Take it out of --categorical.")
    coded = [name for name in coded if name not in outside]
    row_names = [name for name in reader.row_names if name not in outside and name not in coded]
    columns = _without(reader.names, outside)
    reader.streamed &= not (reader.mapped and not outside and not coded)
    as_text = [*coded, *row_names, *roles.groups]
    first = reader.first(as_text)
    roles.learn_kinds(reader, first, as_text)
    kinds = survey(reader, first, _without(columns, {*coded, *row_names}), as_text) | dict.fromkeys(coded, TEXT)

    left_out = set(row_names)
    for name, kind in kinds.items():
        if kind.name == "empty" and (levels != "labels" or name in reader.unnamed):
            left_out.add(name)
            found["empty"] += [] if name in reader.unnamed else [name]
        elif levels == "labels" and kind.name in ("text", "date") and name not in coded:
            left_out.add(name)
            row_names.append(name)
    columns = _without(columns, left_out)
    kinds = {name: kinds[name] for name in columns if name in kinds and kinds[name].name != "empty"} if kinds else {}
    texts = [name for name, kind in kinds.items() if kind == TEXT]
    as_text = [*as_text, *texts, *row_names]
    if texts or roles.groups:
        checked = _without(columns, set(texts)) if complete and texts else []
        kept = {*coded, *roles.groups, *(name for name in texts if first.stored.get(name) == "category")}
        tallies = _count_levels(reader, texts, checked, kinds, roles, arrays, as_text, kept)
        for name in roles.groups:
            roles.group_levels = Matcher(choose_levels(name, tallies[name].counts or Counter(), True, ())[0])
        for name in texts:
            if name not in kept and tallies[name].labels_rows:
                row_names.append(name)
                del kinds[name]
                continue
            chosen, merged = choose_levels(name, tallies[name].used, name in kept, first.declared_levels(name))
            reference = levels == "reference" or (levels == "first-all" and bool(found["category"]))
            kinds[name] = Kind("category", levels=tuple(chosen), reference=reference)
            found["constant" if reference and len(chosen) == 1 else "category"].append(name)
            found["merged"] += [f"{name}={level}" for level in merged]
        columns = _without(columns, set(row_names))

    found["label"] = _without(reader.names, set(reader.names).difference(row_names)) if row_names else []
    notes = _describe(found, kinds | roles.kinds, first)
    kinds = {name: kind for name, kind in kinds.items() if kind != NUMBER and kind.name != "duration"}
    others = {*outside, *found["label"]}
    folded = set(map(str.casefold, columns if others else ()))
    lookalikes = sorted(name for name in others if name.casefold() in folded)
    encoding = Encoding(columns, kinds, found["label"], lookalikes)
    if encoding.categories:
        require_distinct(encoding.names, "With categories coded")
    return build(reader, first, encoding, roles, arrays, as_text=as_text, notes=notes)


def _without(names: list[str], unwanted: set[str]) -> list[str]:
    return [name for name in names if name not in unwanted] if unwanted else names


def _count_levels(
    reader: Reader,
    texts: list[str],
    checked: list[str],
    kinds: dict[str, Kind],
    roles: Roles,
    arrays: dict[str, Array],
    as_text: list[str],
    kept: set[str],
) -> dict[str, Tally]:
    """One pass over the text columns, and over those that decide whether a row is used."""
    census = Census(texts + roles.groups, kept)

    def count(table: Table, used: Array | None) -> dict[str, Tally]:
        for name in roles.groups:
            require_groups(table, name)
        # An array of the wrong length is refused later, once the number of rows is known.
        used = np.ones(table.n_rows, bool) if used is None or len(used) != table.n_rows else used.copy()
        if texts and (usable := usable_rows(*roles.numbers(table))) is not None:
            used &= usable
        used[find_not_finite(read_numbers(table, checked, kinds))[0]] = False
        return census.count(table, used)

    if "y" in arrays and "w" in arrays:
        check_length("weights", len(arrays["w"]), len(arrays["y"]))
    request = Request([*texts, *checked, *(roles.names if texts else roles.groups)], as_text)
    return reader.reduce(count, census.merge, request, usable_rows(arrays.get("y"), arrays.get("w")))


def _describe(found: dict[str, list[str]], kinds: dict[str, Kind], first: Table) -> list[str]:
    units = []
    for name, kind in kinds.items():
        if kind.unit:
            units.append(f"{name} ({kind.unit})")
        elif kind.name != "category" and (kind != NUMBER or first.has_types):
            found[kind.name].append(name)
    notes = [f"{note}: {listing(found[key], 50)}." for key, note in _NOTES.items() if found.get(key)]
    return [*notes, f"Read as numbers without their unit: {listing(units, 8)}."] if units else notes
