"""The command line of run_all.py and bncore-run."""

import argparse
import ast
import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from bncore.datasets.sources import HOME, IN_CHECKOUT
from bncore.notebook.delivery import deliver, staging_folder
from bncore.notebook.execution import NotebookFailed, add_notice, execute
from bncore.notebook.parameters import declared
from bncore.notebook.provenance import Record, complete_record, read_record
from bncore.notebook.site.builder import SiteFailed, write_site

ABOUT = """Run the notebooks, and write them with their figures, tables and HTML pages. In a checkout, a run without
--quick, -p or --out, on data whose checksums are the committed ones, replaces notebooks/, figures/ and data/results/.
Any other goes to --out."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 1 if the run fails, or 130 after Ctrl-C. A wrong option exits with 2."""
    known = sorted(path.stem for path in (HOME / "notebooks").glob("[0-9]*.ipynb"))
    parser = _parser(known)
    options = parser.parse_intermixed_args(arguments)
    parameters = {"quick": True} if options.quick else {}
    parameters |= {name: _value(text) for name, text in options.p}
    out = (options.out or (HOME if IN_CHECKOUT else Path.cwd()) / "out").expanduser().resolve()
    try:
        if out == HOME.resolve():
            raise ValueError("--out is the project's own folder, which only a paper-scale run without --out may write")
        names = sorted({_notebook(name, known) for name in options.names}) or known
        notebooks = {name: nbformat.read(HOME / "notebooks" / f"{name}.ipynb", 4) for name in names}
        _check_offered(parameters, notebooks)
    except ValueError as error:
        parser.error(str(error))

    environment = {"BNCORE_SCHEDULER": options.scheduler} if options.scheduler else {}
    may_publish = IN_CHECKOUT and not options.out and not parameters
    state = "Earlier results are unchanged."
    try:
        with staging_folder(out) as stage:
            results = stage / "results"
            records = {name: _run(name, notebooks[name], parameters, environment, results, out) for name in names}
            unpublished = {name: record["differences"] for name, record in records.items() if record["differences"]}
            destination = HOME if may_publish and not unpublished else out
            earlier = [file for name in names for file in read_record(destination, name).get("files", ())]
            deliver(results, destination, earlier)
            state = f"The results are in {destination}, but the pages were not written."
            if options.pages:
                print("Writing the pages", file=sys.stderr, flush=True)
                write_site(HOME, out, stage, dict.fromkeys(names, destination))
    except (NotebookFailed, SiteFailed) as error:
        print(f"\n{error}\n{state}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"\nCould not write {error.filename or out}: {error.strerror or error}\n{state}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"\nInterrupted. {state}", file=sys.stderr)
        return 130

    for name, reasons in unpublished.items():
        print(f"{name} is not the published run: {'; '.join(reasons)}.")
    print(f"Notebooks, figures and results: {destination}")
    if options.pages:
        print(f"Pages: {out / 'html' / 'index.html'}")
    for file in (file for record in records.values() for file in record["files"] if file.endswith(".html")):
        print(f"Report: {destination / file}")
    return 0


def _parser(known: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=ABOUT)
    add = parser.add_argument
    add("names", nargs="*", metavar="NOTEBOOK", help=f"a number or part of a name (default: {', '.join(known)})")
    add("--quick", action="store_true", help="a small run, to see that everything works")
    add("--out", type=Path, metavar="DIR", help="the folder for the results (default: out)")
    add("-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="set a notebook's parameter")
    add("--no-pages", dest="pages", action="store_false", help="leave the HTML pages as they are")
    add("--scheduler", metavar="ADDRESS", help="run folds, repeats and replicates on this Dask cluster")
    return parser


def _notebook(wanted: str, known: list[str]) -> str:
    stem = Path(wanted).name.removesuffix(".ipynb").lower()
    matches = [name for name in known if (name.startswith(stem.zfill(2)) if stem.isdecimal() else stem in name)]
    if len(matches) != 1:
        raise ValueError(f"{wanted!r} does not name one notebook; choose from {', '.join(known)}")
    return matches[0]


def _value(text: str) -> Any:
    """A Python or JSON literal, else the text itself."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return json.loads(json.dumps(parse(text)))  # papermill would turn a tuple into a string
        except ValueError, SyntaxError, TypeError:
            continue
    return text


def _check_offered(parameters: dict[str, Any], notebooks: dict[str, NotebookNode]) -> None:
    offered = {key for notebook in notebooks.values() for key in declared(notebook)}
    if unknown := sorted(set(parameters) - offered):
        raise ValueError(f"no chosen notebook has the parameter {unknown[0]!r}; they have {', '.join(sorted(offered))}")


def _run(
    name: str, notebook: NotebookNode, parameters: dict[str, Any], environment: dict[str, str], stage: Path, out: Path
) -> Record:
    """Execute one notebook into `stage`. If it fails, what there is of it is left in `out`."""
    started = time.monotonic()
    own = {key: parameters[key] for key in declared(notebook) if key in parameters}
    environment = environment | {"BNCORE_OUT": str(stage), "BNCORE_RUNNING": str(HOME), "BNCORE_NOTICES": "stderr"}
    failed = out / f"{name}.failed.ipynb"
    (stage / "notebooks").mkdir(parents=True, exist_ok=True)
    try:
        executed = execute(name, notebook, own, environment)
    except NotebookFailed as error:
        try:
            nbformat.write(error.notebook, failed)
        except OSError:  # a full disk, which is likely what the cell failed on
            failed.unlink(missing_ok=True)
            raise error from None
        raise NotebookFailed(f"{error}\nThe notebook up to that cell is {failed}", error.notebook) from error
    failed.unlink(missing_ok=True)

    record = complete_record(stage, name)
    record.setdefault("differences", [])
    if record["differences"]:
        add_notice(executed, record["differences"])
    nbformat.write(executed, stage / "notebooks" / f"{name}.ipynb")
    print(f"{name} 100%  done in {time.monotonic() - started:.0f} s", file=sys.stderr)
    return record
