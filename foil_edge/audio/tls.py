"""The certificates of `rtsps` and `https` servers. FFmpeg checks them, but gives no reasons."""

import socket
import ssl
from pathlib import Path

from foil_edge.audio.urls import DEFAULT_PORTS, StreamUrl
from foil_edge.errors import FoilError

_TIMEOUT_S = 2.0


def read_certificate(path: Path) -> bytes:
    """As DER."""
    try:
        der = ssl.PEM_cert_to_DER_cert(path.read_text("ascii").strip())
        ssl.create_default_context(cadata=der)
    except (ValueError, ssl.SSLError):
        raise FoilError(f"{path} must hold one certificate, in PEM form.") from None
    return der


def _handshake(url: StreamUrl, certificate: Path | None) -> ssl.SSLSocket:
    """Sends no request, and so no password."""
    context = ssl.create_default_context(cafile=certificate)
    if certificate:
        context.check_hostname = False
        context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN  # whoever signed it
    host = url.host.strip("[]")
    with socket.create_connection((host, url.port or DEFAULT_PORTS[url.scheme]), _TIMEOUT_S) as tcp:
        return context.wrap_socket(tcp, server_hostname=host)


def _presents(server: ssl.SSLSocket, certificate: Path) -> bool:
    return server.getpeercert(binary_form=True) == read_certificate(certificate)


def ffmpeg_options(url: StreamUrl, certificate: Path | None) -> dict[str, str]:
    """Trust `certificate` alone, or else the system's authorities."""
    trusted = certificate or ssl.get_default_verify_paths().cafile
    options = {"tls_verify": "1", **({"ca_file": str(trusted)} if trusted else {})}
    if certificate and (name := _pinned_name(url, certificate)):
        options["verifyhost"] = name
    return options


def _pinned_name(url: StreamUrl, certificate: Path) -> str | None:
    """The name in the certificate, if the server has that very one. It is seldom its address."""
    try:
        with _handshake(url, certificate) as server:
            if not _presents(server, certificate):
                return None
            fields: dict = server.getpeercert() or {}
    except OSError:
        return None  # FFmpeg meets the same fault
    names = [
        name for kind, name in fields.get("subjectAltName", ()) if kind in ("DNS", "IP Address")
    ]
    names += [name for part in fields["subject"] for kind, name in part if kind == "commonName"]
    return next(iter(names), None)


def certificate_fault(url: StreamUrl, certificate: Path | None) -> str | None:
    """Why the server's certificate is not trusted, if that is so."""
    try:
        with _handshake(url, certificate) as server:
            if certificate and not _presents(server, certificate):
                return f"its certificate is not the one in {certificate}"
    except ssl.SSLCertVerificationError as error:
        fault = f"its certificate is not trusted ({error.verify_message.rstrip('.')})"
        if certificate:
            return f"{fault}. It must be the one in {certificate}, and in date"
        return (
            f"{fault}. To trust it, save it with `openssl s_client -connect {url.host}:"
            f"{url.port or DEFAULT_PORTS[url.scheme]} </dev/null | openssl x509 >camera.pem`,"
            " and give --input-cert camera.pem"
        )
    except OSError:
        pass
    return None
