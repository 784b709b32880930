"""What svdfit raises and warns of."""

import os
import warnings


class SvdfitError(ValueError):
    """Input that svdfit cannot use. The message names the place and the remedy."""


class TooLargeError(SvdfitError):
    """Work that would not fit in memory, refused before it starts."""


class NotFiniteError(SvdfitError):
    """A missing or infinite cell where a number is needed."""


class UnavailableError(SvdfitError):
    """A result that needs what is out of reach: rows that are gone, or a factorization that is too large."""


class SvdfitWarning(UserWarning):
    """An answer that needs care."""


class ConvergenceWarning(SvdfitWarning):
    """An iteration stopped short of its tolerance."""


def warn(message: str, category: type[Warning] = SvdfitWarning) -> None:
    """Warn, pointing at the first caller outside svdfit."""
    import inspect

    package, frame, level = os.path.dirname(__file__), inspect.currentframe(), 1
    while frame is not None and (
        frame.f_code.co_filename.startswith(package) or frame.f_globals.get("__name__") == "numpy._core._ufunc_config"
    ):  # that is where `np.errstate` wraps a method
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def require_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise SvdfitError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
