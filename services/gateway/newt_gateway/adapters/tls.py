"""Load the certificate in `[server.tls]`, which both public listeners use."""

import ssl
from pathlib import Path

from newtinfra.settings import SettingsError
from newtinfra.settings.tables import ServerTls


def read_pair(tls: ServerTls) -> tuple[bytes, bytes]:
    """Read and check the key and the certificate, since the servers would not say what is wrong."""
    try:
        pair = Path(tls.key).read_bytes(), Path(tls.cert).read_bytes()
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(tls.cert, tls.key, password="")
    except ssl.SSLError:
        raise SettingsError(
            "server.tls: cert and key must be PEM files: a certificate and its unencrypted key"
        ) from None
    except OSError as error:
        # The error does not quote the path, which may be the key itself, pasted in the wrong place.
        name = "key" if error.filename == str(Path(tls.key)) else "cert"
        raise SettingsError(f"server.tls.{name}: cannot read the file: {error.strerror}") from None
    return pair
