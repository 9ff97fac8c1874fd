"""Contract tests of what goes into a tool: missing fields, nulls, values outside an enum, and other people's ids.

Each category has a test with a stand-in for the handler, and one named `..._for_real` that runs the real handler.
A test passes by returning, and otherwise raises `CheckFailed` or `CheckSkipped`. It raises `NothingToAdd` if the real
handler would show no more than the stand-in did.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from callwarden._internals import envelope
from callwarden.contracts._contract import Contract
from callwarden.contracts._lint_fields import fields
from callwarden.contracts._lint_vague import free_enum
from callwarden.contracts.check._arguments import is_valid
from callwarden.contracts.check._experiment import Experiment, describe_result, scalars
from callwarden.contracts.check._samples import Arguments
from callwarden.contracts.check._tool_under_test import ToolUnderTest
from callwarden.contracts.check._verdicts import CheckFailed, CheckSkipped, NothingToAdd, expect
from callwarden.harness._errors import quoted
from callwarden.harness._schema_walker import ArgumentField, with_value, without
from callwarden.tools._context import Caller
from callwarden.tools._errors import ToolError

_MAX_REAL_VARIANTS = 25  # Each is a call of a real service, and a large schema could give hundreds.
_NOT_IN_ENUM = "not-one-of-them"


class _Variant(NamedTuple):
    """An ordinary call with one thing changed. `change` says what, in words that follow "with"."""

    change: str
    arguments: Arguments


async def missing_fields(subject: ToolUnderTest) -> None:
    """A call that lacks a required field is refused, and one that lacks all optional fields works."""
    example = subject.example()
    properties = [field for field in subject.fields(example) if field.is_property]
    if not properties:
        raise CheckSkipped("it has no parameter")
    async with subject.with_stand_in() as experiment:
        for field in properties:
            if field.required:
                await _expect_refusal(experiment, _Variant(f"no {field.name}", without(example, field.path)))
        await subject.call_stand_in(experiment, example)

    minimal = _without_optional_fields(subject, example)
    async with subject.with_stand_in() as experiment:
        crash = experiment.describe_crash(await experiment.call(minimal, unconverted=True))
        expect(not crash, f"without its optional fields, {crash}")
    _expect_key_is_required(subject, minimal)


def _expect_key_is_required(subject: ToolUnderTest, minimal: Arguments) -> None:
    """If every field of a write's key may be left out, all the calls that leave them out share one key."""
    key_of = subject.view.key_of
    if not (subject.write and isinstance(subject.write.key, tuple) and key_of):
        return
    no_context: Any = None  # A key that is a list of fields never looks at the context.
    if key_of(no_context, subject.view.validate(minimal)) == key_of(no_context, {}):
        names = ", ".join(subject.write.key)
        raise CheckFailed(f"its key ({names}) may be left out, and all such calls would be one operation")


async def missing_fields_for_real(subject: ToolUnderTest) -> None:
    """The handler copes without its optional fields. A write is tried once; a read also without each one alone."""
    if not _optional_fields(subject, subject.example()):
        raise NothingToAdd
    sample = subject.next_sample()
    variants = [_Variant("no optional field", _without_optional_fields(subject, sample))]
    if not subject.write:
        for field in _optional_fields(subject, sample):
            variants.append(_Variant(f"no {field.name}", without(sample, field.path)))
    await _expect_no_crash(subject, variants, sample, unconverted=True)


def _optional_fields(subject: ToolUnderTest, arguments: Arguments) -> list[ArgumentField]:
    return [field for field in subject.fields(arguments) if field.is_property and not field.required]


def _without_optional_fields(subject: ToolUnderTest, arguments: Arguments) -> Arguments:
    """The arguments without each optional field whose removal leaves them valid."""
    # In reverse, so that a member goes before the object that holds it.
    for field in reversed(_optional_fields(subject, arguments)):
        fewer = without(arguments, field.path)
        if is_valid(subject.tool, fewer):
            arguments = fewer
    return arguments


async def null_optionals(subject: ToolUnderTest) -> None:
    """A strict model sends null for an optional field. No validator, key or resource callback crashes on it."""
    example = subject.example()
    variants = _null_variants(subject, example)
    if not variants:
        raise CheckSkipped("no field may be null")
    async with subject.with_stand_in() as experiment:
        await subject.call_stand_in(experiment, example)
        for number, (change, arguments) in enumerate(variants):
            result = await experiment.call(arguments, unconverted=True, run_id=f"check {number}")
            expect(result.code != "INTERNAL_ERROR", f"with {change}, a validator, key or resource callback raised")


async def null_optionals_for_real(subject: ToolUnderTest) -> None:
    """The handler copes with nulls. A write is tried once, with as many nulls as it takes."""
    if not _null_variants(subject, subject.example()):
        raise NothingToAdd
    sample = subject.next_sample()
    variants = _null_variants(subject, sample)
    await _expect_no_crash(subject, variants[:1] if subject.write else variants, sample, unconverted=True)


def _null_variants(subject: ToolUnderTest, arguments: Arguments) -> list[_Variant]:
    """The arguments with null in all the parameters that take it, and then in each such field alone."""
    # A sample may leave an optional parameter out, so those are found in the example, which has them all.
    optional_parameters = [field for field in _optional_fields(subject, subject.example()) if len(field.path) == 1]
    given_fields = [field for field in subject.fields(arguments) if field.is_property]
    paths = {field.name: field.path for field in optional_parameters + given_fields}

    variants = []
    all_null = arguments
    for name, path in reversed(paths.items()):
        one_null = with_value(arguments, path, None)
        if _is_refused(subject, one_null):
            continue
        variants.append(_Variant(f"null for {name}", one_null))
        if len(path) == 1:
            one_more_null = with_value(all_null, path, None)
            if not _is_refused(subject, one_more_null):
                all_null = one_more_null
    if len(variants) > 1:
        variants.insert(0, _Variant("null for every optional field", all_null))
    return variants


def _is_refused(subject: ToolUnderTest, arguments: Arguments) -> bool:
    """A validator that crashes has not refused the arguments. The call is then made, and shows the crash."""
    try:
        subject.view.validate(arguments)
    except Exception as error:
        return isinstance(error, ToolError)
    return False


async def invalid_enums(subject: ToolUnderTest) -> None:
    """A value outside an enum is refused, even one that differs only by letter case or a space."""
    example = subject.example()
    enums = _enum_fields(subject, example)
    if not enums:
        in_prose = _enums_in_prose(subject)
        raise CheckSkipped(f"the values of {in_prose[0]} are listed in prose only" if in_prose else "it has no enum")
    async with subject.with_stand_in() as experiment:
        for field, members in enums:
            for value in _values_outside(members, near=field.value):
                await _expect_refusal(experiment, _variant_with(example, field, value))


async def invalid_enums_for_real(subject: ToolUnderTest) -> None:
    """The handler copes with each value of an enum, and with any text where only a description lists the values.

    A write is not tried, because with another value it may do something that the user did not agree to.
    """
    if subject.write:
        raise NothingToAdd
    example = subject.example()
    enums = _enum_fields(subject, example)
    in_prose = _enums_in_prose(subject)
    if not (enums or in_prose):
        raise NothingToAdd
    sample = subject.next_sample()
    variants = [_Variant(f"{name} = {quoted(_NOT_IN_ENUM)}", sample | {name: _NOT_IN_ENUM}) for name in in_prose]
    for field, members in enums:
        parameter = str(field.path[0])
        base = sample | {parameter: example[parameter]}  # The sample may lack the parameter that holds the enum.
        variants += [_variant_with(base, field, member) for member in members]
    await _expect_no_crash(subject, variants, sample)


def _enum_fields(subject: ToolUnderTest, arguments: Arguments) -> list[tuple[ArgumentField, list[Any]]]:
    """Each field that takes only certain values, with those values."""
    found = []
    for field in subject.fields(arguments):
        if "enum" in field.schema:
            found.append((field, field.schema["enum"]))
        elif "const" in field.schema:
            found.append((field, [field.schema["const"]]))
    return found


def _enums_in_prose(subject: ToolUnderTest) -> list[str]:
    """The text parameters whose description lists their values, while their schema takes any text."""
    tool = subject.tool
    view = subject.view
    contract = Contract(name=tool.name, description=tool.description, parameters=view.schema, strict=view.strict)
    return [
        field.path for field in fields(contract) if field.is_top_level and "string" in field.types and free_enum(field)
    ]


def _values_outside(members: list[Any], *, near: Any) -> list[Any]:
    candidates: list[Any] = [_NOT_IN_ENUM]
    if isinstance(near, str):
        candidates += [near.swapcase(), f"{near} "]
    numbers = [member for member in members if type(member) in (int, float)]
    if numbers:
        candidates.append(max(numbers) + 1)
    return [candidate for candidate in candidates if candidate not in members]


def _variant_with(arguments: Arguments, field: ArgumentField, value: Any) -> _Variant:
    return _Variant(f"{field.name} = {quoted(value)}", with_value(arguments, field.path, value))


async def unauthorized_ids(subject: ToolUnderTest) -> None:
    """A caller without the tool's scopes is refused, and `authorize` stops the id of someone else's record."""
    if subject.view.scopes:
        async with subject.with_stand_in() as experiment:
            no_scopes = Caller(tenant=experiment.caller.tenant, user=experiment.caller.user)
            result = await experiment.call(subject.example(), caller=no_scopes)
            expect(not experiment.spy.runs, f"a caller without its scopes got {describe_result(result)}")
    if not subject.samples.foreign:
        raise CheckSkipped("the samples name no foreign id")
    async with subject.with_stand_in(authorize=True) as experiment:
        for foreign in subject.samples.foreign:
            await experiment.call(foreign)
        if experiment.spy.runs:
            raise CheckSkipped("authorize lets a foreign id through, so only the real handler can refuse it")
        # An `authorize` that refuses everyone has shown nothing.
        await subject.call_stand_in(experiment, subject.samples.arguments[0])


async def unauthorized_ids_for_real(subject: ToolUnderTest) -> None:
    """With the id of someone else's record, the tool changes nothing and reveals nothing."""
    if not subject.samples.foreign:
        raise NothingToAdd
    for foreign in subject.samples.foreign:
        given = f"with the foreign {quoted(foreign)}"
        async with subject.with_real_handler() as experiment:
            effects_before = await experiment.count_effects()
            result = await experiment.call(foreign)
            expect(await experiment.count_effects() == effects_before, f"{given}, it changed something")
        crash = experiment.describe_crash(result)
        if subject.write and crash:
            raise CheckFailed(f"{given}, {crash}, so its outcome is unknown; raise ToolError")
        if result.status == "succeeded":
            data = envelope(result)["data"]
            if subject.write or _reveals_something(data, foreign):
                raise CheckFailed(f"{given}, it succeeded and gave {quoted(data)}")
    # A tool that refuses everyone has shown nothing.
    async with subject.with_real_handler() as experiment:
        await subject.call_successfully(experiment, subject.next_sample())


def _reveals_something(data: Any, arguments: Arguments) -> bool:
    """An empty answer reveals nothing, and neither does one that only repeats the arguments."""
    sent = [value for _, value in scalars(arguments)]
    return any(value and value not in sent for _, value in scalars(data))


async def _expect_refusal(experiment: Experiment, variant: _Variant) -> None:
    result = await experiment.call(variant.arguments, unconverted=True)
    was_refused = result.code == "INVALID_ARGUMENTS" and not experiment.spy.runs
    expect(was_refused, f"with {variant.change}, it got {describe_result(result)}")


async def _expect_no_crash(
    subject: ToolUnderTest, variants: list[_Variant], ordinary: Arguments, *, unconverted: bool = False
) -> None:
    """The real handler answers or refuses each variant.

    A crash is blamed on its variant only if some other call works. If no variant did, the `ordinary` call is tried.
    """
    failure = None
    any_succeeded = False
    for change, arguments in variants[:_MAX_REAL_VARIANTS]:
        async with subject.with_real_handler() as experiment:
            result = await experiment.call(arguments, unconverted=unconverted)
        if result.status == "succeeded":
            any_succeeded = subject.has_succeeded = True
        crash = experiment.describe_crash(result)
        if crash:
            failure = f"with {change}, {crash}"
            break
    if not any_succeeded:
        async with subject.with_real_handler() as experiment:
            await subject.call_successfully(experiment, ordinary)
    if failure:
        raise CheckFailed(failure)
