"""Refusing a URI that the driver would only warn about, or fail on at its first login.

The driver's own messages can quote a password, and so can the name of an unknown option, which may be
what follows a stray & or ? in one. So only the names of known options are ever shown.
"""

import errno
import os
import re
import sys
from importlib import import_module
from typing import NamedTuple
from urllib.parse import unquote_plus

import pymongo
from pymongo.common import URI_OPTIONS_VALIDATOR_MAP
from pymongo.errors import PyMongoError
from pymongo.uri_parser import split_options

from cronce.errors import UsageError
from cronce.text import did_you_mean

MALFORMED = (
    "the MongoDB URI is not valid; write mongodb://user:password@host:27017/database, "
    "and percent-encode any of @ : / ? % in the password"
)


class _Package(NamedTuple):
    module: str
    name: str
    requirement: str | None
    """What to install. None for a module that a Python can be built without."""


def _zstd() -> _Package:
    if pymongo.version_tuple < (4, 16):
        return _Package("zstandard", "zstandard", "pymongo[zstd]")
    if sys.version_info < (3, 14):
        return _Package("backports.zstd", "backports.zstd", "pymongo[zstd]")
    return _Package("compression.zstd", "compression.zstd", None)


_COMPRESSORS = {
    "snappy": _Package("snappy", "python-snappy", "pymongo[snappy]"),
    "zlib": _Package("zlib", "zlib", None),
    "zstd": _zstd(),
}
_LOGINS = {
    "MONGODB-AWS": _Package("pymongo_auth_aws", "pymongo-auth-aws", "pymongo[aws]"),
    "GSSAPI": _Package("kerberos", "pykerberos", "pymongo[gssapi]"),
}
_DNS = _Package("dns", "dnspython", "dnspython")


def check_uri(uri: str) -> None:
    """After this the driver has nothing to warn of. Catching its warnings would affect every thread."""
    address, _, query = uri.partition("?")
    if "@" in address.partition("://")[2].partition("/")[2]:
        raise UsageError(MALFORMED)
    if uri.startswith("mongodb+srv://"):
        _require(_DNS, "mongodb+srv://")
    seen: set[str] = set()
    for position, option in enumerate(re.split("[&;]", query) if query else (), 1):
        name = option.partition("=")[0]
        if name.lower() not in URI_OPTIONS_VALIDATOR_MAP:
            hint = did_you_mean(name, URI_OPTIONS_VALIDATOR_MAP)
            unknown = f"option {position} after ? in the MongoDB URI is unknown; correct or remove it.{hint}"
            raise UsageError(MALFORMED if "@" in query and not hint else unknown)
        if name.lower() in seen - {"readpreferencetags"}:
            raise UsageError(f"the option {name} is in the MongoDB URI twice; remove one")
        seen.add(name.lower())
        _check_value(option)


def _check_value(option: str) -> None:
    name, _, encoded = option.partition("=")
    value = unquote_plus(encoded)
    if name.lower() == "compressors":
        for compressor in value.split(","):
            if compressor not in _COMPRESSORS:
                raise UsageError(f"the option {name} in the MongoDB URI takes {', '.join(_COMPRESSORS)}")
            _require(_COMPRESSORS[compressor], f"{name}={compressor}")
    elif name.lower() == "authmechanism" and value in _LOGINS:
        _require(_LOGINS[value], f"{name}={value}")
    try:
        split_options(option, warn=False, normalize=False)
    except OSError as error:
        cause = os.strerror(error.errno or errno.EIO)
        raise UsageError(
            f"the file that {name} names in the MongoDB URI cannot be read ({cause}); check its path"
        ) from None
    except (PyMongoError, ValueError, TypeError):
        raise UsageError(
            f"the option {name} in the MongoDB URI has a wrong value; "
            "correct it, and percent-encode any of & ; = % in it"
        ) from None


def _require(package: _Package, wanted_by: str) -> None:
    try:
        import_module(package.module)
    except ImportError:
        fix = f"run `pip install '{package.requirement}'`" if package.requirement else "use a Python with it"
        raise UsageError(
            f"{wanted_by} in the MongoDB URI needs the package {package.name}, which is missing; {fix}"
        ) from None
