"""A target's TLS settings, tried before any load so that a mistake in them is not taken for the target's failure."""

import socket
import ssl
from contextlib import suppress
from time import monotonic

from recstress.errors import Refusal
from recstress.scenario.small_files import small_file
from recstress.scenario.targets import Target

_PATIENCE = 5.0
_LEAST_WAIT = 0.1


def tls_context(target: Target, authority: str | None, http2: bool) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cadata=authority)
        if target.client_cert:
            key = small_file("client_key", target.client_key) if target.client_key else None
            context.load_cert_chain(small_file("client_cert", target.client_cert), key, password=b"")
    except Refusal as refusal:
        raise Refusal(f"target {target.name}: {refusal}") from None
    except (OSError, ValueError, TypeError) as error:
        raise Refusal(
            f"target {target.name}: cannot load ca, client_cert or client_key as unencrypted PEM ({error})"
        ) from None
    # Python 3.13 adds this flag, which refuses an authority that curl and browsers accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["h2" if http2 else "http/1.1"])
    return context


def tls_mistake(context: ssl.SSLContext, host: str, endpoint: tuple[str, int], http2: bool) -> str | None:
    """What a handshake shows to be wrong, with the remedy. A target that is only slow is left for the run to judge."""
    start = monotonic()
    speech = "HTTP/2 over TLS" if http2 else "HTTPS"
    with suppress(OSError), socket.create_connection(endpoint, _PATIENCE) as plain:
        try:
            with context.wrap_socket(plain, server_hostname=host) as secure:
                if http2 and secure.selected_alpn_protocol() != "h2":
                    return "it does not offer HTTP/2 over TLS; check the port, and http2 or the protocol"
                # In TLS 1.3 the server's objection to a client certificate comes after the handshake.
                secure.settimeout(max(2 * (monotonic() - start), _LEAST_WAIT))
                secure.recv(1)
        except ssl.SSLCertVerificationError as error:
            return f"its certificate was refused ({error.verify_message}); check ca and the url's host, or tls_name"
        except ssl.SSLError as error:
            if reason := getattr(error, "reason", None):
                return f"TLS failed ({reason}); check that it speaks {speech}, and whether it wants a client_cert"
    return None
