"""The back ends by name, and finding one that works on this machine."""

from collections.abc import Callable
from functools import cache

from snaffle.errors import InputError
from snaffle.registry import Registry
from snaffle.sandbox.backends.protocol import Backend

BACKENDS = Registry[Callable[[], Backend]](
    "sandbox",
    "snaffle.sandboxes",
    {
        "bubblewrap": "snaffle.sandbox.backends.bubblewrap:Bubblewrap.probe",
        "portable": "snaffle.sandbox.backends.portable:Portable.probe",
        "none": "snaffle.sandbox.backends.portable:Portable.unconfined",
    },
)
"""Each makes a back end, or raises InputError to say why it can't work here."""


@cache
def choose_backend(name: str = "auto") -> Backend:
    """The back end of this name. `auto` takes the strongest built-in one that works, and never `none`."""
    if name != "auto":
        return BACKENDS.load(name)()
    reasons = []
    for candidate in ("bubblewrap", "portable"):
        try:
            return choose_backend(candidate)
        except InputError as error:
            reasons.append(str(error))
    raise InputError(" ".join(["No sandbox works on this machine.", *reasons]))
