"""The error for a file that holds something else."""

from edgeids_streams.runtime.errors import UserError


class OtherContent(UserError):
    """A file holds no flows in any form that is known. Among other files, it is passed over."""
