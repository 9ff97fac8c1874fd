"""How a contract test ends. One that returns has passed; otherwise it raises one of these, with the reason."""


class CheckFailed(Exception):
    """The tool breaks its contract."""


class CheckSkipped(Exception):
    """The test could not be tried, so it shows nothing about the tool."""


class NothingToAdd(Exception):
    """For this tool, running the real handler would show nothing more. The verdict with the stand-in is kept."""


def expect(condition: object, problem: str) -> None:
    """Fail the test with this reason unless the condition holds."""
    if not condition:
        raise CheckFailed(problem)
