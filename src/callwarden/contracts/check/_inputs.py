"""Contract checks of what goes into a tool. Each category has one with a stand-in, and one with the real handler."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from callwarden.contracts._contract import Contract
from callwarden.contracts._lint_fields import fields, free_enum
from callwarden.contracts.check._arguments import is_valid
from callwarden.contracts.check._bench import Bench, Failed, Moot, Rig, Skipped, expect, outcome
from callwarden.contracts.check._samples import Arguments
from callwarden.harness._input import shown
from callwarden.harness._places import Place, changed
from callwarden.tools._context import Caller
from callwarden.tools._errors import ToolError

_MOST = 25  # variants of one call that a real handler is given
_OUTSIDER = "not-one-of-them"


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each scalar of a JSON value, with the dotted way to it."""
    if not isinstance(value, dict | list):
        yield name, value
        return
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(member, f"{name}.{key}".removeprefix("."))


async def _refused(rig: Rig, arguments: Arguments, change: str) -> None:
    result = await rig.call(arguments, as_is=True)
    expect(result.code == "INVALID_ARGUMENTS" and not rig.watch.runs, f"with {change}, it got {outcome(result)}")


def _optional(bench: Bench, arguments: Arguments) -> list[Place]:
    return [place for place in bench.places(arguments) if not place.required and isinstance(place.path[-1], str)]


def _bare(bench: Bench, arguments: Arguments) -> Arguments:
    """Without each optional field that can go."""
    for place in reversed(_optional(bench, arguments)):
        if is_valid(bench.tool, fewer := changed(arguments, place.path)):
            arguments = fewer
    return arguments


async def missing_fields(bench: Bench) -> None:
    example = bench.example()
    if not (places := [place for place in bench.places(example) if isinstance(place.path[-1], str)]):
        raise Skipped("it has no parameter")
    async with bench.stand_in() as rig:
        for place in places:
            if place.required:
                await _refused(rig, changed(example, place.path), f"no {place.name}")
        await bench.accepted(rig, example)
    bare = _bare(bench, example)
    async with bench.stand_in() as rig:
        crash = rig.crash(await rig.call(bare, as_is=True))
        expect(not crash, f"without its optional fields, {crash}")
    if bench.write and isinstance(key := bench.write.key, tuple) and bench.tool._key:
        no_context: Any = None
        unnamed = bench.tool._key(no_context, bench.tool._validate(bare)) == bench.tool._key(no_context, {})
        expect(not unnamed, f"its key ({', '.join(key)}) may be left out, and all such calls would be one operation")


async def missing_fields_for_real(bench: Bench) -> None:
    if not _optional(bench, bench.example()):
        raise Moot
    sample = bench.sample()
    variants = [("no optional field", _bare(bench, sample))]
    if not bench.write:
        variants += [(f"no {place.name}", changed(sample, place.path)) for place in _optional(bench, sample)]
    await bench.survives(variants[:_MOST], sample, as_is=True)


def _nulled(bench: Bench, arguments: Arguments) -> list[tuple[str, Arguments]]:
    """With null for every optional field that takes it, then for each alone."""
    everything, variants = arguments, []
    absent = [(place.name, place.path) for place in _optional(bench, bench.example()) if len(place.path) == 1]
    present = [(place.name, place.path) for place in bench.places(arguments) if isinstance(place.path[-1], str)]
    for name, path in reversed(dict(absent + present).items()):
        if _takes(bench, alone := changed(arguments, path, None)):
            variants.append((f"null for {name}", alone))
            if len(path) == 1 and _takes(bench, more := changed(everything, path, None)):
                everything = more
    return [("null for every optional field", everything), *variants] if len(variants) > 1 else variants


def _takes(bench: Bench, arguments: Arguments) -> bool:
    """A validator that crashes has not refused, so the call is made, and shows it."""
    try:
        bench.tool._validate(arguments)
    except Exception as error:
        return not isinstance(error, ToolError)
    return True


async def null_optionals(bench: Bench) -> None:
    example = bench.example()
    if not (variants := _nulled(bench, example)):
        raise Skipped("no field may be null")
    async with bench.stand_in() as rig:
        await bench.accepted(rig, example)
        for number, (change, arguments) in enumerate(variants):
            result = await rig.call(arguments, as_is=True, run=f"check {number}")
            expect(result.code != "INTERNAL_ERROR", f"with {change}, a validator, key or resource callback raised")


async def null_optionals_for_real(bench: Bench) -> None:
    if not _nulled(bench, bench.example()):
        raise Moot
    sample = bench.sample()
    await bench.survives(_nulled(bench, sample)[: 1 if bench.write else _MOST], sample, as_is=True)


def _choices(bench: Bench, arguments: Arguments) -> list[tuple[Place, list[Any]]]:
    return [
        (place, place.schema["enum"] if "enum" in place.schema else [place.schema["const"]])
        for place in bench.places(arguments)
        if place.schema.keys() & {"enum", "const"}
    ]


def _in_prose(bench: Bench) -> list[str]:
    tool = bench.tool
    contract = Contract(name=tool.name, description=tool.description, parameters=tool._declared, strict=tool._strict)
    return [field.path for field in fields(contract) if field.is_top and "string" in field.types and free_enum(field)]


async def invalid_enums(bench: Bench) -> None:
    example = bench.example()
    if not (choices := _choices(bench, example)):
        prose = _in_prose(bench)
        raise Skipped(f"the values of {prose[0]} are listed in prose only" if prose else "it has no enum")
    async with bench.stand_in() as rig:
        for place, members in choices:
            numbers = [member for member in members if type(member) in (int, float)]
            near = [place.value.swapcase(), f"{place.value} "] if isinstance(place.value, str) else []
            for outsider in [_OUTSIDER, *near, *([max(numbers) + 1] if numbers else [])]:
                if outsider not in members:
                    await _refused(rig, changed(example, place.path, outsider), f"{place.name} = {shown(outsider)}")


async def invalid_enums_for_real(bench: Bench) -> None:
    """A value that is offered must be handled. A write is not tried, as another value may be another act."""
    if bench.write or not (_choices(bench, bench.example()) or _in_prose(bench)):
        raise Moot
    sample = bench.sample()
    variants = [(f"{name} = {shown(_OUTSIDER)}", sample | {name: _OUTSIDER}) for name in _in_prose(bench)]
    for place, members in _choices(bench, example := bench.example()):
        base = sample | {str(place.path[0]): example[str(place.path[0])]}
        variants += [(f"{place.name} = {shown(member)}", changed(base, place.path, member)) for member in members]
    await bench.survives(variants[:_MOST], sample)


async def unauthorized_ids(bench: Bench) -> None:
    if bench.tool._scopes:
        async with bench.stand_in() as rig:
            result = await rig.call(bench.example(), caller=Caller(tenant=rig.caller.tenant, user=rig.caller.user))
            expect(not rig.watch.runs, f"a caller without its scopes got {outcome(result)}")
    if not bench.samples.foreign:
        raise Skipped("the samples name no foreign id")
    async with bench.stand_in(authorize=True) as rig:
        for foreign in bench.samples.foreign:
            await rig.call(foreign)
        if rig.watch.runs:
            raise Skipped("authorize lets a foreign id through, so only the real handler can refuse it")
        await bench.accepted(rig, bench.samples.arguments[0])


async def unauthorized_ids_for_real(bench: Bench) -> None:
    if not bench.samples.foreign:
        raise Moot
    for foreign in bench.samples.foreign:
        async with bench.live() as rig:
            before, result = await rig.effects(), await rig.call(foreign)
            expect(await rig.effects() == before, f"with the foreign {shown(foreign)}, it changed something")
            if bench.write and (crash := rig.crash(result)):
                raise Failed(f"with the foreign {shown(foreign)}, {crash}, so its outcome is unknown; raise ToolError")
        if result.status == "succeeded":
            data, asked = result._envelope["data"], [value for _, value in leaves(foreign)]
            told = bench.write or any(value and value not in asked for _, value in leaves(data))
            expect(not told, f"with the foreign {shown(foreign)}, it succeeded and gave {shown(data)}")
    async with bench.live() as rig:  # a tool that refuses everyone has shown nothing
        bench.need(rig, await rig.call(bench.sample()))
