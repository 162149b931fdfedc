"""What the checks of this folder share."""


class Mismatch(Exception):
    """A program has shown something other than it should."""


def expect(what: str, found: object, expected: object = True) -> None:
    if found != expected:
        raise Mismatch(f"{what}: found {found!r}, expected {expected!r}")
