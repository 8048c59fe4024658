"""The TLS settings of a client."""

from typing import TYPE_CHECKING

from edgeids_streams.runtime.errors import UserError

if TYPE_CHECKING:
    import ssl


def client_context(server: str, ca_file: str | None, cert_file: str | None, key_file: str | None) -> "ssl.SSLContext":
    """Verifies the server against `ca_file`, or else the system's authorities. `server` names it in an error."""
    import ssl

    try:
        context = ssl.create_default_context(cafile=ca_file)
        if cert_file:
            context.load_cert_chain(cert_file, key_file)
    except OSError as error:
        raise UserError(f"cannot load the TLS files for {server}: {error}") from None
    return context
