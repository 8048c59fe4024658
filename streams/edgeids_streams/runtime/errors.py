"""The error for a user's mistakes."""


class UserError(Exception):
    """Its message says what is wrong and what to do, so it is shown without a traceback."""


def missing_extra(extra: str, purpose: str) -> UserError:
    return UserError(f"{purpose} needs the `{extra}` extra: in a clone, run pip install '.[{extra}]'")
