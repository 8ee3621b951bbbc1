import json
import tomllib
from pathlib import Path

import yaml
from packaging.requirements import Requirement

TOP = Path(__file__).parents[1]
PROJECT = tomllib.loads((TOP / "pyproject.toml").read_text())
LINTERS = {"import-linter", "mypy", "ruff"}
STACK = {"jupyterlab", "papermill", "pandas", "numpy", "numba", "pgmpy", "networkx", "matplotlib", "seaborn"}
STACK |= {"pytest", "nbval"}


def test_the_project_installs_the_whole_stack():
    assert {Requirement(line).name for line in PROJECT["project"]["dependencies"]} >= STACK


def test_the_conda_environment_has_what_pyproject_needs_to_run_and_to_test():
    *conda, pip = yaml.safe_load((TOP / "environment.yml").read_text())["dependencies"]
    assert conda == ["python=" + (TOP / ".python-version").read_text().strip(), "pip"]
    assert set(pip["pip"]) == {"--editable .", *PROJECT["dependency-groups"]["dev"]} - LINTERS


def test_uv_takes_the_python_that_made_the_committed_results():
    chosen = (TOP / ".python-version").read_text().strip()
    records = [json.loads(path.read_text()) for path in TOP.glob("data/results/*/record.json")]
    assert {record["versions"]["python"].rpartition(".")[0] for record in records} == {chosen}


def test_every_dependency_has_a_pin_that_meets_its_lower_bound():
    constraints = map(Requirement, PROJECT["tool"]["uv"]["constraint-dependencies"])
    pins = {pin.name: bound.version for pin in constraints for bound in pin.specifier if bound.operator == "=="}
    project = PROJECT["project"]
    for line in project["dependencies"] + project["optional-dependencies"]["cluster"]:
        assert pins[Requirement(line).name] in Requirement(line).specifier
