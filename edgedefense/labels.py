"""Labels as people write them: in a table, or as the name of a folder."""

import csv
import io
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from edgedefense.class_names import imagenet_classes
from edgedefense.errors import InputError

_DELIMITERS = ",;\t"
_LINES_ABOVE_HEADER = 20


def class_index(label: str, where: str) -> int:
    """From an index, a WordNet id or a class name."""
    classes, text = len(imagenet_classes()), _plain(label)
    if not text:
        raise InputError(f"{where}: the label is missing")
    if number := re.fullmatch(r"(-?\d{1,9})([.,]0{1,2})?", text):
        index = int(number[1])
        if 0 <= index < classes:
            return index
        hint = "; if yours count from 1, or from a background class, subtract 1" * (
            index == classes
        )
        raise InputError(f"{where}: label {label} is out of the range 0 to {classes - 1}{hint}")
    matches = _classes_by_name().get(text, [])
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"{where}: {label!r} names the classes {matches}; use the index")
    raise InputError(f"{where}: {label!r} is not an ImageNet class index, WordNet id or name")


def read_columns(path: Path, names: tuple[str, str]) -> Iterator[tuple[str, str, str]]:
    """Where each row is, and its cells in the two named columns. Empty rows are left out."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    for delimiter in _DELIMITERS:
        rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            for header in rows:
                found = [re.sub(r"[\s_-]", "", cell).lower() for cell in header]
                if all(name in found for name in names):
                    if max(map(found.count, names)) > 1:
                        raise InputError(f"{path}, line {rows.line_num}: a column is named twice")
                    first, second = map(found.index, names)
                    for row in rows:
                        cells = [cell.strip() for cell in row] + [""] * len(header)
                        if any(cells) and row != header:
                            yield f"{path}, line {rows.line_num}", cells[first], cells[second]
                    return
                if rows.line_num > _LINES_ABOVE_HEADER:
                    break
        except csv.Error as error:
            raise InputError(f"{path}, line {rows.line_num}: {error}") from None
    raise InputError(f"{path} needs a header line with the columns {','.join(names)}")


def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").lower().split())


@cache
def _classes_by_name() -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for index, entry in enumerate(imagenet_classes()):
        for name in entry:
            found.setdefault(_plain(name), []).append(index)
    return found
