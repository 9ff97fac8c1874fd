"""Each package that the source imports is declared, so that none is there only because another one needs it."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parent.parent


def normalized(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def declared_packages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [lines for extra, lines in project["optional-dependencies"].items() if extra != "dev"]
    return {normalized(re.match(r"[\w.-]+", line)[0]) for lines in (project["dependencies"], *extras) for line in lines}


def imported_modules():
    names = set()
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                names.add(node.module)
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names - {"callwarden"}


def undeclared(modules, declared):
    providers = packages_distributions()
    return sorted(module for module in modules if declared.isdisjoint(map(normalized, providers.get(module, [module]))))


def test_every_imported_package_is_declared():
    assert undeclared(imported_modules(), declared_packages()) == []


def test_a_package_that_is_dropped_from_the_list_is_noticed():
    assert undeclared(imported_modules(), declared_packages() - {"pyyaml"}) == ["yaml"]
