"""Imports point one way, and the core stays pure."""

import ast
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "cavlab"
CORE = {"cavlab.core", "numpy", "scipy", "sklearn"}
MODELS = {"cavlab.models", "cavlab.extras", "torch", "PIL"}
DOWNLOADS = {"torchvision", "huggingface_hub", "safetensors", "platformdirs", "tqdm"}
LANGUAGE = {"transformers", "tokenizers"}
WIDGETS = {"matplotlib", "ipywidgets", "anywidget", "traitlets", "IPython", "PIL"}
REPORTS = {"cavlab.evidence", "pandas", "matplotlib", "safetensors", "tqdm", "cavlab.__version__"}
MAY_IMPORT = {
    "core": CORE,
    "evidence": CORE | {"cavlab.evidence"},
    "sparsity": CORE | {"cavlab.sparsity", "cavlab.extras", "torch"},
    "models": CORE | MODELS,
    "reporting": CORE | MODELS | REPORTS | {"cavlab.reporting"},
    "networks": CORE | MODELS | DOWNLOADS | LANGUAGE | {"cavlab.networks"},
    "display": CORE | WIDGETS | {"cavlab.display", "cavlab.extras"},
}


def imports(source, package):
    """Every dotted name that the source imports, also inside functions."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names |= {f"{module}.{alias.name}" for alias in node.names}
    return names


def trespasses(source, layer):
    allowed = tuple(f"{name}." for name in MAY_IMPORT[layer] | sys.stdlib_module_names)
    return {
        name for name in imports(source, f"cavlab.{layer}") if not f"{name}.".startswith(allowed)
    }


def side_effects(source):
    """Calls that print, touch a file or use NumPy's global random state."""
    tree = ast.parse(source)
    calls = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    found = {call for call in calls if re.match(r"np\.(save|random\.(?!default_rng|Seed))", call)}
    modules = {name.split(".")[0] for name in imports(source, "cavlab.core")}
    return found | calls & {"print", "open", "np.load"} | modules & {"os", "pathlib", "random"}


def sources(layer):
    files = sorted((PACKAGE / layer).rglob("*.py"))
    assert len(files) > 1
    return {file.name: file.read_text(encoding="utf-8") for file in files}


def test_every_subpackage_is_a_layer():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == set(MAY_IMPORT)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_from_below(layer):
    found = {name: trespasses(source, layer) for name, source in sources(layer).items()}
    assert {name: each for name, each in found.items() if each} == {}


@pytest.mark.parametrize(
    "source",
    ["import torch", "from cavlab import explain", "def f():\n    from ..display import show"],
)
def test_an_import_from_above_would_be_noticed(source):
    assert trespasses(source, "core")


@pytest.mark.parametrize("layer", ["core", "evidence"])
def test_the_maths_does_not_print_use_files_or_touch_global_random_state(layer):
    found = {name: side_effects(source) for name, source in sources(layer).items()}
    assert {name: each for name, each in found.items() if each} == {}
    assert side_effects("import os; print(np.random.rand())") == {"os", "print", "np.random.rand"}


def test_simulation_does_not_import_the_theory_that_it_checks():
    theory = ("cavlab.core.predict.", "cavlab.core.ridge_theory.")
    core = sources("core")
    assert not [n for n in imports(core["simulate.py"], "cavlab.core") if n.startswith(theory)]
    assert [n for n in imports(core["predict.py"], "cavlab.core") if n.startswith(theory)]


@pytest.mark.parametrize(
    ("module", "loaded"), [("cavlab", "[]"), ("cavlab.display", "['matplotlib']")]
)
def test_importing_loads_no_heavy_library_that_is_not_needed(module, loaded):
    script = f"import sys, {module}; print(sorted({{'torch', 'matplotlib'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == loaded
