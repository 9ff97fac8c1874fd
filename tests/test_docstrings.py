"""Each public class, function, method, property and field has a docstring, as the reference is made from them."""

import importlib
from pathlib import Path

import griffe

LIST = Path(__file__).with_name("public_api.txt")


def public_modules():
    """The modules that the list of public names covers, and the console."""
    paths = {line.rpartition(".")[0] for line in LIST.read_text("utf-8").splitlines() if "(" not in line}
    return {path for path in paths if path.islower()} | {"callwarden.console"}


def undocumented(module, names):
    for name in names:
        item = module[name]
        if not item.docstring:
            yield f"{module.path}.{name}"
        elif item.is_class:
            yield from (f"{module.path}.{name}.{member}" for member in undocumented_members(item))


def undocumented_members(cls):
    for name, member in cls.all_members.items():
        is_described_by_class = f"\n    {name}: " in cls.docstring.value
        # `run_sync = blocking(run)` takes over the docstring of `run`.
        is_blocking_copy = member.is_attribute and str(member.value) == f"blocking({name.removesuffix('_sync')})"
        if not (name.startswith("_") or member.docstring or is_described_by_class or is_blocking_copy):
            yield name


def test_each_public_name_has_a_docstring():
    package = griffe.load("callwarden", search_paths=[Path(__file__).parent.parent / "src"])
    missing = []
    for path in sorted(public_modules()):
        missing += undocumented(package.modules_collection[path], importlib.import_module(path).__all__)
    assert missing == []


def test_a_missing_docstring_is_noticed():
    source = '''
    def pay(): ...

    class Refund:
        """A refund."""

        cents: int
        order: str
        """The order's id."""

        @property
        def euros(self): ...
    '''
    with griffe.temporary_visited_module(source) as module:
        found = list(undocumented(module, ["pay", "Refund"]))
    assert found == ["module.pay", "module.Refund.cents", "module.Refund.euros"]
