"""The book's notebooks, the kinds of their cells, and the names that a cell binds and reads."""

import builtins
import dis
import re
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType

import nbformat

ROOT = Path(__file__).parents[1]
CHAPTERS = sorted(ROOT.glob("chapters/*.ipynb"))
NOTEBOOKS = [ROOT / "book" / "index.ipynb", *CHAPTERS]
# As in `layer = "conv2"  # where we cut; try "conv3"`.
SETTING = re.compile(r"^(?P<name>\w+) = (?P<value>.+?)  # (?:.*; )?try (?P<other>.+)$", re.M)


def cells(path):
    return nbformat.read(path, as_version=4).cells


def tags(cell):
    return cell.metadata.get("tags", [])


def kind(cell):
    """One of markdown, visible, folded, check, exercise and solution."""
    if cell.cell_type == "markdown":
        return "markdown"
    plain = "folded" if cell.metadata.get("jupyter", {}).get("source_hidden") else "visible"
    return next((tag for tag in tags(cell) if tag in ("check", "exercise", "solution")), plain)


def sources(path, *kinds):
    return [cell.source for cell in cells(path) if kind(cell) in kinds]


@dataclass
class Names:
    bound: set = field(default_factory=set)
    taken: set = field(default_factory=set)  # read before the cell binds them
    deferred: set = field(default_factory=set)  # read by a function, whenever it is called


def names(source):
    """The global names of a cell, without Python's own."""
    found = Names()

    def visit(code, in_function):
        for step in dis.get_instructions(code):
            if isinstance(step.argval, CodeType):
                visit(step.argval, in_function or not step.argval.co_name.startswith("<"))
            elif step.opname == "STORE_GLOBAL" or (step.opname == "STORE_NAME" and not in_function):
                found.bound.add(step.argval)
            elif step.opname in ("LOAD_NAME", "LOAD_GLOBAL") and not hasattr(builtins, step.argval):
                if in_function and step.opname == "LOAD_GLOBAL":
                    found.deferred.add(step.argval)
                elif not in_function and step.argval not in found.bound:
                    found.taken.add(step.argval)

    visit(compile(source, "cell", "exec"), False)
    return found
