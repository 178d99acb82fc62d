"""Build, test and open the book. Needs only Python 3.11 or newer; sets up .venv on first use."""

import argparse
import contextlib
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BUILD = ROOT / "_build"
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
STAMP = VENV / "installed.sha256"
STRICT = os.environ.get("CAVLAB_STRICT") == "1"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
# Sphinx has by then printed the cause of a failure, which a long traceback would bury.
JUPYTER_BOOK = """
from jupyter_book.cli.main import main
try:
    main()
except RuntimeError as failure:
    raise SystemExit(str(failure))
"""
FETCH = """
from cavlab.extras import MissingExtra
try:
    from cavlab.networks.cifar import main
except MissingExtra:
    print("Without PyTorch, the chapters that need it are not run.")
else:
    main()
"""


def python(*arguments: str, cwd: Path = ROOT, **variables: str) -> None:
    """Run the environment's Python, as if the environment were activated."""
    path = os.pathsep.join([str(PYTHON.parent), os.environ.get("PATH", os.defpath)])
    environment = {**os.environ, "PATH": path, "PYTHONUTF8": "1", **variables}
    program = subprocess.Popen([str(PYTHON), *arguments], cwd=cwd, env=environment)
    while program.returncode is None:
        with contextlib.suppress(KeyboardInterrupt):  # the program gets Ctrl-C too, and tidies up
            program.wait()
    if program.returncode:
        raise subprocess.CalledProcessError(program.returncode, program.args)


def has_pip() -> bool:
    probe = [str(PYTHON), "-m", "pip", "--version"]
    return PYTHON.exists() and subprocess.run(probe, capture_output=True).returncode == 0


def torch_index() -> str:
    """Where to try first for PyTorch, if anywhere. PyPI's build for Linux brings 4 GB of CUDA."""
    has_no_use_for_cuda = sys.platform == "linux" and not shutil.which("nvidia-smi")
    index = os.environ.get("CAVLAB_TORCH_INDEX", CPU_INDEX if has_no_use_for_cuda else "")
    return "" if index == "0" else index


def install() -> None:
    """Everything but PyTorch first, so that it is all there on a machine that has no PyTorch."""
    pip = ["-m", "pip", "install"]
    requirements = (ROOT / "requirements.txt").read_text(encoding="utf-8")
    without_torch = ROOT / ".requirements-without-torch.txt"  # here, for its relative paths
    without_torch.write_text(requirements.replace("[torch,display,text]", "[display]"), "utf-8")
    try:
        python(*pip, "-r", without_torch.name)
    finally:
        without_torch.unlink()
    if index := torch_index():
        # The only index of this step: offered both, pip takes CUDA whenever that is newer.
        try:
            python(
                *pip, "--index-url", index, "--retries=1", "--timeout=15", "torch", "torchvision"
            )
        except subprocess.CalledProcessError:
            print("That index gave no PyTorch. Taking it from the usual one.", flush=True)
    command = [str(PYTHON), *pip, "-r", "requirements.txt"]
    result = subprocess.run(command, cwd=ROOT, stderr=subprocess.PIPE, errors="replace")
    if "No matching distribution found for torch" in result.stderr and not STRICT:
        print("pip has no PyTorch for this computer. Going on without it.", flush=True)
    else:
        sys.stderr.write(result.stderr)
        result.check_returncode()


def set_up() -> None:
    """Make .venv hold what requirements.txt asks for. Does nothing when it already does."""
    recipe = [(ROOT / name).read_bytes() for name in ("requirements.txt", "pyproject.toml")]
    wanted = hashlib.sha256(b"".join([os.fsencode(ROOT), *recipe])).hexdigest()
    if PYTHON.exists() and STAMP.exists() and STAMP.read_text() == wanted:
        return
    STAMP.unlink(missing_ok=True)
    print(f"Setting up {VENV}. The first time, this takes some minutes.", flush=True)
    if not has_pip():
        subprocess.run([sys.executable, "-m", "venv", "--clear", str(VENV)], check=True)
    # pip writes INSTALLER after the files of a package, yet takes one without it as installed.
    for record in list(VENV.glob("[Ll]ib/**/site-packages/*.dist-info")):
        if not (record / "INSTALLER").exists():
            shutil.rmtree(record)
    install()
    STAMP.write_text(wanted)


def fetch(**variables: str) -> None:
    """Download and train ahead of the notebooks, where progress and warnings can be seen."""
    python("-c", FETCH, cwd=ROOT, **variables)


def jupyter_book(*arguments: str) -> None:
    fetch()
    strictness = ["--warningiserror", "--keep-going"] if STRICT else []
    # No time is left for downloads: a chapter does not wait again for what was just given up.
    python("-c", JUPYTER_BOOK, "build", ".", "--all", *strictness, *arguments, CAVLAB_DEADLINE="0")


def book(arguments: list[str]) -> None:
    """execute every chapter and build the site in _build/html"""
    for stale in ("html", "executed"):
        shutil.rmtree(BUILD / stale, ignore_errors=True)
    jupyter_book(*arguments)
    print(f"Open {(BUILD / 'html' / 'index.html').as_uri()}")
    print('For "Run in your browser", serve it: python3 run.py serve')


def serve(arguments: list[str]) -> None:
    """serve the built site to this computer alone, on port 8000 or the one given"""
    if not (BUILD / "html" / "index.html").exists():
        sys.exit("There is no site yet. Build it first: python3 run.py book")
    python("-m", "http.server", "--bind=127.0.0.1", f"--directory={BUILD / 'html'}", *arguments)


def pdf(arguments: list[str]) -> None:
    """build the book as a PDF (needs XeLaTeX and latexmk)"""
    shutil.rmtree(BUILD / "latex", ignore_errors=True)
    jupyter_book("--builder", "latex", *arguments)
    typeset = ["latexmk", "-pdf", "-silent", "-halt-on-error", "book.tex"]
    if subprocess.run(typeset, cwd=BUILD / "latex").returncode:
        sys.exit(f"LaTeX failed: see {BUILD / 'latex' / 'book.log'}")
    print(f"Open {(BUILD / 'latex' / 'book.pdf').as_uri()}")


def test(arguments: list[str]) -> None:
    """run the unit tests and every notebook; further arguments go to pytest"""
    fetch(CAVLAB_DOWNLOAD="0")
    workers = ["--numprocesses", "logical", "--maxprocesses", "4", "--dist", "loadgroup"]
    python("-m", "pytest", *workers, *arguments, OMP_NUM_THREADS="1")


def lab(arguments: list[str]) -> None:
    """open JupyterLab at the first chapter"""
    first = min(ROOT.glob("chapters/*.ipynb")).relative_to(ROOT).as_posix()
    encrypt = "--MappingKernelManager.transport_encryption=auto"  # or every kernel warns
    settings = f"--LabApp.app_settings_dir={ROOT / 'book' / '_ext' / 'lab'}"
    start = f"--LabApp.default_url=/lab/tree/{first}"
    python("-m", "jupyterlab", start, encrypt, settings, *arguments)


def data(arguments: list[str]) -> None:
    """fetch CIFAR-10 and the models however long it takes, and adapt ResNet-18"""
    python("-m", "cavlab.networks.cifar", "--require", *arguments, CAVLAB_DEADLINE="inf")


def course(*arguments: str) -> None:
    # In the caller's folder, so that relative paths mean what was typed.
    python("-P", "-m", "course", *arguments, cwd=Path.cwd(), PYTHONPATH=str(ROOT))


def assignments(arguments: list[str]) -> None:
    """build the student notebooks and the autograders (see: assignments --help)"""
    course("build", *arguments)


def grade(arguments: list[str]) -> None:
    """grade a class's code, and gather its written answers (see: grade --help)"""
    course("grade", *arguments)


def totals(arguments: list[str]) -> None:
    """add the written marks, and write totals and feedback (see: totals --help)"""
    course("totals", *arguments)


def setup(arguments: list[str]) -> None:
    """only set up .venv, as every other command does first"""
    print(f"{VENV} is ready.")


COMMANDS = {
    each.__name__: each
    for each in (book, serve, test, lab, pdf, data, assignments, grade, totals, setup)
}


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 - the one file that an older Python may be given
        sys.exit(f"This needs Python 3.11 or newer, and was run by {sys.version.split()[0]}.")
    parser = argparse.ArgumentParser(
        description=__doc__,
        usage="%(prog)s command [arguments ...]",
        epilog="\n".join(f"  {name:12} {each.__doc__}" for name, each in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS)
    command = parser.parse_args(sys.argv[1:2]).command
    if command == "pdf" and not (shutil.which("xelatex") and shutil.which("latexmk")):
        sys.exit("The PDF needs xelatex and latexmk: book/contributing.md lists the packages.")
    try:
        set_up()
        COMMANDS[command](sys.argv[2:])
    except subprocess.CalledProcessError as failure:
        sys.exit(failure.returncode)  # the program has printed its own reason
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
