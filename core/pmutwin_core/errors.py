"""The one root error, and the checks that raise it."""


class PmutwinError(Exception):
    """Refused input. The message names the cause and the remedy, and is shown to the user as it is."""


class MalformedMessage(PmutwinError):
    """Bytes from a stream that are not a message of a known version."""


def require_between(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:  # written so that NaN fails too
        raise PmutwinError(f"{name} must lie between {low:,.10g} and {high:,.10g}, not {value:,.10g}.")
