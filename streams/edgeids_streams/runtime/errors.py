"""The errors for a user's mistakes, and for a message that its destination did not take."""


class UserError(Exception):
    """Its message says what is wrong and what to do, so it is shown without a traceback."""


def missing_extra(extra: str, purpose: str) -> UserError:
    return UserError(f"{purpose} needs the `{extra}` extra: in a clone, run pip install '.[{extra}]'")


class DeliveryError(Exception):
    """A broker or an output did not take a message, but may later. `retry_after` is the wait that it asked for."""

    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class PermanentRefusal(DeliveryError):
    """Sending the same message again would not help."""
