"""Every way that snaffle stops. Only `cli/` turns these into text and an exit status."""


class SnaffleError(Exception):
    """The work failed or was stopped."""


class InputError(SnaffleError):
    """Bad input or set-up. The message names the place, the cause and the fix."""


class SandboxError(SnaffleError):
    """The sandbox broke while in use."""


class ModelError(SnaffleError):
    """The model could not answer one request. Other requests may still work."""


class ProviderError(SnaffleError):
    """The provider is down or refuses us, so no request can work for now."""


class OverBudgetError(SnaffleError):
    """The next model call would pass a ceiling."""

    def __init__(self, owner: str, ceiling: str) -> None:
        super().__init__(f"the {owner} reached its ceiling of {ceiling}")
        self.owner = owner


class StoreError(SnaffleError):
    """The record can't be written, so no more work may be paid for."""


def install_hint(extra: str) -> str:
    """By path, since a package of this name on PyPI would be a stranger's."""
    return f"In snaffle's checkout, run: pip install '.[{extra}]'"
