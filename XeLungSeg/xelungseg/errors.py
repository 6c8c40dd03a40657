"""The one exception that users are meant to see."""


class XeLungSegError(Exception):
    """A failure that the user can mend. Its message is one line: the cause, then the remedy."""


def first_line(error: BaseException) -> str:
    """A library's error, shortened to fit inside one of our messages."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__
