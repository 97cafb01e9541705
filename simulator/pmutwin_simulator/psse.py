"""Checks a RAW and DYR pair for what ANDES's reader would drop or swap without a word."""

import csv
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pmutwin_core.errors import PmutwinError

_SECTIONS_33 = (
    *("bus", "load", "shunt", "generator", "branch", "transformer", "area", "two-terminal DC line"),
    *("VSC DC line", "impedance correction", "multi-terminal DC line", "section", "zone", "transfer", "owner"),
    *("FACTS device", "switched shunt", "GNE device", "induction machine"),
)
_SECTIONS_34 = ("system", *_SECTIONS_33[:5], "switching device", *_SECTIONS_33[5:])
_UNREAD = (
    *("switching device", "two-terminal DC line", "VSC DC line", "multi-terminal DC line", "FACTS device"),
    *("GNE device", "induction machine"),
)


def sibling_dyr(raw: Path) -> Path:
    for path in sorted(raw.parent.iterdir()):
        if path.stem == raw.stem and path.suffix.lower() == ".dyr":
            return path
    raise PmutwinError(f"{raw.name} has no dynamic data. Put its DYR file beside it, named {raw.stem}.dyr.")


def check_dyr(dyr: Path, known: Mapping[str, Any]) -> None:
    """`known` is ANDES's table of DYR models: each one's fields, and the model that it becomes."""
    text = "\n".join(re.sub(r"/.*", "/", line) for line in dyr.read_text(errors="replace").splitlines())
    *records, unfinished = text.split("/")
    refused: Counter[str] = Counter()
    for record in filter(str.strip, records):
        names = [name.strip() for name in re.findall(r"'([^']*)'", record)]
        fields = len(re.sub(r"'[^']*'", " x ", record).replace(",", " ").split()) - 1
        if not names:
            raise PmutwinError(f"{dyr.name} has a record with no model name in single quotes: {record.strip()[:40]}")
        model = names[0]
        if model not in known:
            refused[" ".join(names[:2]) if model == "USRMDL" else model] += 1
        elif known[model]["destination"] != model:
            refused[f"{model} (ANDES would run it as {known[model]['destination']})"] += 1
        elif fields != len(known[model]["inputs"]):
            raise PmutwinError(
                f"In {dyr.name}, the {model} record at bus {record.split()[0]} has {fields} fields "
                f"and needs {len(known[model]['inputs'])}."
            )
    if unfinished.strip("\x1a \n\t"):
        raise PmutwinError(f"The last record of {dyr.name} does not end with '/'. The file may be cut short.")
    if refused:
        listed = ", ".join(f"{count} × {model}" for model, count in refused.items())
        raise PmutwinError(f"Neither engine has these models in {dyr.name}: {listed}. Replace or remove them.")


def check_raw(raw: Path) -> list[str]:
    """Returns the circuit of each branch, in the order in which ANDES numbers them; it keeps none itself."""
    lines = raw.read_text(errors="replace").splitlines()
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines, quotechar="'", skipinitialspace=True)]
    version = rows[0][2].split("/")[0].strip() if rows and len(rows[0]) > 2 else None
    if version not in ("32", "33", "34"):
        raise PmutwinError(f"{raw.name} is not a RAW file of version 32, 33 or 34. Save it as one of those.")
    names = iter(_SECTIONS_34 if version == "34" else _SECTIONS_33)
    sections: dict[str, list[list[str]]] = {name: [] for name in _SECTIONS_34}
    section = next(names)
    for line, row in zip(lines[3:], rows[3:], strict=False):
        if re.match(r"\s*0\s*(/|$)", line):
            section = next(names, "system")
        elif line.strip() not in ("", "Q") and not line.startswith("@!"):
            sections[section].append(row)

    shunts = slice(19, 23) if version == "34" else slice(9, 13)
    refused = [name for name in _UNREAD if sections[name]]
    refused += [f"line shunt on {row[0]}-{row[1]}" for row in sections["branch"] if any(map(float, row[shunts]))]
    if refused:
        raise PmutwinError(f"Neither engine reads these records in {raw.name}: {', '.join(refused)}. Replace them.")
    circuits, rest = [row[2] for row in sections["branch"]], sections["transformer"]
    while rest:
        three_windings = int(rest[0][2]) != 0
        circuits += [rest[0][3]] * (3 if three_windings else 1)
        rest = rest[5 if three_windings else 4 :]
    return circuits
