"""Which certificate authorities are trusted: those that curl would trust here, and certifi's."""

import os
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

# A Python that brings its own OpenSSL does not know where this system keeps its store.
_SYSTEM_FILES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Alpine, Arch
    "/etc/pki/tls/certs/ca-bundle.crt",  # Red Hat
    "/etc/ssl/ca-bundle.pem",  # SUSE
    "/etc/ssl/cert.pem",  # BSD, macOS
)
_SYSTEM_FOLDER = "/etc/ssl/certs"
_HASHED_NAME = "????????.[0-9]*"
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


class Authorities(NamedTuple):
    files: tuple[str, ...]
    folders: tuple[str, ...]
    """In these, as for OpenSSL, only a file that is named by its hash counts."""


def find_authorities(environment: Mapping[str, str]) -> Authorities:
    import certifi

    openssl = ssl.get_default_verify_paths()
    file, folders = environment.get("SSL_CERT_FILE"), environment.get("SSL_CERT_DIR")
    files = [path for path in (environment.get("CURL_CA_BUNDLE"), file) if path]
    files = files or list(filter(os.path.isfile, (*_SYSTEM_FILES, openssl.openssl_cafile)))[:1]
    if not file and not folders:
        files.append(certifi.where())
    if folders:
        return Authorities(tuple(files), tuple(filter(None, folders.split(os.pathsep))))
    system_folders = list(filter(os.path.isdir, (_SYSTEM_FOLDER, openssl.openssl_capath)))
    return Authorities(tuple(files), tuple(system_folders[:1]))


def tls_context(authorities: Authorities) -> ssl.SSLContext:
    """Loading is slow, so it is repeated only when a file has changed."""
    return _load(authorities, tuple(map(_changed_at, authorities.files)))


def advice(authorities: Authorities) -> str:
    """For a certificate that was not trusted."""
    places = [
        path if _is_readable_pem(path) else f"{path} (not a readable PEM file)" for path in authorities.files
    ]
    places += [path if os.path.isdir(path) else f"{path} (not a folder)" for path in authorities.folders]
    return (
        "if its CA is yours, add that to the system's store or name its file in SSL_CERT_FILE. "
        f"Looked in {', '.join(places)}"
    )


def beyond(bundle: str, authorities: Authorities) -> list[str]:
    """As PEM, the sound certificates that the file `bundle` lacks."""
    paths = [Path(file) for file in authorities.files]
    paths += [path for folder in authorities.folders for path in Path(folder).glob(_HASHED_NAME)]
    found = {certificate for path in paths for certificate in _certificates_in(path)}
    scratch, sound = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), []
    for certificate in found.difference(_certificates_in(Path(bundle))):
        with suppress(ssl.SSLError, TypeError):  # The latter for text that is not ASCII.
            scratch.load_verify_locations(cadata=certificate)
            sound.append(certificate)
    return sound


@lru_cache(maxsize=1)
def _load(authorities: Authorities, _changed_at: tuple[int | None, ...]) -> ssl.SSLContext:
    # Not the default context: since Python 3.13 that refuses many a company's CA, which curl accepts.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    for file in authorities.files:
        with suppress(OSError):  # `advice` names it, if it turns out to matter.
            context.load_verify_locations(cafile=file)
    for folder in authorities.folders:
        context.load_verify_locations(capath=folder)
    return context


def _changed_at(path: str) -> int | None:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None


def _is_readable_pem(path: str) -> bool:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cafile=path)
    except OSError:
        return False
    return True


def _certificates_in(path: Path) -> list[str]:
    try:
        return _CERTIFICATE.findall(path.read_text("latin-1"))
    except OSError:
        return []
