"""The exceptions and warnings that the package raises."""

from collections.abc import Iterable


class TunerError(Exception):
    """Base of every error raised here."""


class InputError(TunerError, ValueError):
    """An argument, an option or a file's content is wrong."""


class InputTypeError(TunerError, TypeError):
    """An argument has the wrong type."""


class DeclarationError(InputError):
    """A kernel's or a family's declaration is wrong."""


class DeviceError(TunerError):
    """No device works, or the chosen one cannot do what was asked."""


class BuildError(DeviceError):
    """A program does not compile. The message holds the compiler's log."""


class StoreError(TunerError):
    """The database cannot be read or written."""


class TunerWarning(UserWarning):
    """Something was worked around: results are right, but may come slower."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return the end of a message about an unknown name: its likely spelling, or the choices."""
    import difflib

    by_lowercase = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lowercase, n=1)
    if close:
        return f"did you mean {by_lowercase[close[0]]!r}?"
    return "expected one of: " + ", ".join(by_lowercase.values())
