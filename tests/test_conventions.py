"""The rules that let a reader take a chapter apart, checked without running it."""

import ast
import re

import pytest
from nbformat.v4 import new_code_cell
from notebook_cells import CHAPTERS, NOTEBOOKS, SETTING, cells, kind, names, sources, tags

from bookglue.lite import GETTING_CAVLAB

every_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
every_chapter = pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
CODE = "visible", "folded", "check", "exercise", "solution"
EXPERIMENT = r"\bcavlab\.(?!cosine)\w+|\btorch\.\w+|default_rng|\brng\b|\.sample\(|\bmodel\("
RESULT = r"(?:Assumption|Corollary|Definition|Lemma|Proposition|Result|Theorem) \d+\.\d+"


def misused_names(notebook):
    """Names by which one cell could break another, or that a reader cannot trace."""
    code = [(cell, names(cell.source)) for cell in notebook if cell.cell_type == "code"]
    faults = []
    for place, (cell, own) in enumerate(code):
        for name in sorted(own.taken | own.deferred):
            homes = [i for i, (_, other) in enumerate(code) if name in other.bound]
            if len(homes) != 1:
                faults.append(f"{cell.id} needs {name}, which {len(homes)} cells bind")
            elif homes[0] > place or (homes[0] == place and name in own.taken):
                faults.append(f"{cell.id} needs {name} before it is bound")
            elif name == "rng":
                faults.append(f"{cell.id} shares the generator rng")
            elif homes[0] < place and (home := kind(code[homes[0]][0])) not in ("visible", "check"):
                faults.append(f"{cell.id} takes {name} from a {home} cell")
    return faults


@every_notebook
def test_a_name_that_cells_share_is_bound_once_and_in_view(path):
    assert not (faults := misused_names(cells(path))), "\n".join(faults)


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        (["a = 1", "print(a)", "a = 2"], "2 cells bind"),
        (["a = 1", "a += 1"], "2 cells bind"),
        (["a = 1\ndef draw(): return a", "for a in (): pass"], "2 cells bind"),
        (["print([a for _ in ()])", "a = 1"], "before it is bound"),
        (["# folded\na = 1", "print(a)"], "from a folded cell"),
        (["rng = 1", "print(rng)"], "generator"),
        (["a = 1\nprint([a for _ in ()])", "a = 2\nprint(a)"], None),
    ],
)
def test_a_misused_name_would_be_noticed(code, fault):
    notebook = [
        new_code_cell(source, metadata={"jupyter": {"source_hidden": "folded" in source}})
        for source in code
    ]
    faults = misused_names(notebook)
    assert fault in faults[0] if fault else not faults


@every_notebook
def test_a_notebook_opens_with_a_word_on_running_it_that_the_site_leaves_out(path):
    first = cells(path)[0]
    assert "Run All Cells" in first.source and tags(first) == ["remove-cell"]
    assert GETTING_CAVLAB.search(first.source)
    assert first.source.startswith("---\nnumbering:\n  equation: false\n")
    assert path not in CHAPTERS or f'enumerator: "{int(path.name[:2])}.%s"' in first.source


@every_notebook
def test_the_seed_is_a_setting_and_no_setting_is_folded_or_written_into_a_folded_cell(path):
    settings = list(SETTING.finditer("\n".join(sources(path, "visible"))))
    assert "seed" in [setting["name"] for setting in settings]
    for source in sources(path, "folded"):
        assert not SETTING.search(source)
        for setting in settings:
            assert not (setting["value"].startswith('"') and setting["value"] in source), source


@every_notebook
def test_a_folded_cell_says_what_it_does_and_runs_no_experiment(path):
    for source in sources(path, "folded"):
        assert source.startswith("# "), source  # the one line that JupyterLab shows of it
        calls = [node.func for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
        assert not [f for f in map(ast.unparse, calls) if re.match(f".*?({EXPERIMENT})", f + "(")]


@every_chapter
def test_the_site_folds_the_cells_that_jupyterlab_folds(path):
    for cell in cells(path):
        on_the_site = bool({"hide-input", "hide-cell"} & set(tags(cell)))
        assert on_the_site == (kind(cell) in ("folded", "check", "solution")), cell.source


@every_notebook
def test_a_cell_fits_on_a_screen(path):
    lengths = {cell.id: len(cell.source.splitlines()) for cell in cells(path) if kind(cell) in CODE}
    assert not {name: lines for name, lines in lengths.items() if lines > 35}


@every_chapter
def test_a_third_of_the_code_before_the_exercises_is_in_view(path):
    visible, folded = (
        sum(bool(line) for source in sources(path, each) for line in source.splitlines())
        for each in ("visible", "folded")
    )
    assert visible >= (visible + folded) / 3


@every_chapter
def test_an_exercise_with_code_has_a_start_and_a_check_that_its_solution_goes_through(path):
    parts = []
    for cell in cells(path):
        if kind(cell) == "markdown" and "{exercise}" in cell.source:
            parts.append([])
        elif parts and kind(cell) != "markdown":
            parts[-1].append(cell)
    assert any(parts)
    assert len(sources(path, "solution")) == sum(map(bool, parts))
    for part in filter(None, parts):
        *given, check, start, solution = part
        assert [kind(cell) for cell in part] == ["visible"] * len(given) + list(CODE[2:])
        (name,) = names(check.source).bound
        assert check.source.startswith("@display.check")
        assert "..." in start.source and f"{name}(" in start.source
        assert solution.source.startswith("@display.solution") and f"{name}(" in solution.source
        assert names(solution.source).bound == {"solution"}


def numbered(path):
    """The chapter's results, as in "Lemma 1.2", and its equations, as in "Eq. 1.1"."""
    text = "\n".join(sources(path, "markdown"))
    equations = [f"Eq. {number}" for number in re.findall(r"\\tag\{(.*?)\}", text)]
    return re.findall(rf"\{{admonition\}} ({RESULT}) · .*\n:class: result", text), equations


@every_chapter
def test_results_and_equations_are_numbered_in_order(path):
    assert "{prf:" not in "\n".join(sources(path, "markdown"))
    for labels in numbered(path):
        expected = [f"{int(path.name[:2])}.{i + 1}" for i in range(len(labels))]
        assert [label.split()[-1] for label in labels] == expected


@every_notebook
def test_an_equation_number_without_a_chapter_is_said_to_be_the_papers(path):
    text = "\n".join(cell.source for cell in cells(path))
    assert not re.findall(r".{,30}(?<!paper's )\bEqs?\. \d+\b(?!\.\d)", text)


def test_every_result_and_equation_that_is_referred_to_exists():
    known = {label for path in CHAPTERS for labels in numbered(path) for label in labels}
    for path in NOTEBOOKS:
        text = "\n".join(cell.source for cell in cells(path))
        assert set(re.findall(rf"{RESULT}|Eq\. \d+\.\d+", text)) <= known, path.name
