"""The one exception that users are meant to see."""


class XeLungSegError(Exception):
    """A failure that the user can mend. Its message is one line: the cause, then the remedy."""


def first_line(error: BaseException) -> str:
    """A library's error, shortened to fit inside one of our messages."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


class ChoiceError(XeLungSegError):
    """An input holds several images. `choices` maps each one's key to a description."""

    def __init__(self, problem: str, choices: dict[str, str]) -> None:
        listed = "; ".join(f"{key} ({text})" for key, text in choices.items())
        super().__init__(f"{problem}: {listed}. Choose one with --series.")
        self.problem, self.choices = problem, choices


def choose(name: str, kind: str, choices: dict[str, str], series: str | None) -> str:
    """The key that was asked for, or the only one."""
    if series is None and len(choices) == 1:
        return next(iter(choices))
    if series is None:
        raise ChoiceError(f"{name} holds several {kind}", choices)
    if series not in choices:
        raise ChoiceError(f"{name} has no series {series}. It holds", choices)
    return series
