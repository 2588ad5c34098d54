"""MongoDB URIs that are refused before anything connects."""

import re
import sys
import warnings
from types import ModuleType, SimpleNamespace

import pytest

from cronce import Client, UsageError
from cronce.store.database import Store

ADDRESS = "mongodb://user:hunter2@127.0.0.1:1/cronce"


def refusal(uri):
    with warnings.catch_warnings(record=True) as warned, pytest.raises(UsageError) as refused:
        warnings.simplefilter("always")
        Store(uri)
    assert [str(warning.message) for warning in warned] == []
    assert "ter2" not in str(refused.value)
    assert refused.value.__suppress_context__ or refused.value.__context__ is None
    return str(refused.value)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (
            "tls=true&replicSet=a",
            "option 2 after ? in the MongoDB URI is unknown; correct or remove it. Did you",
        ),
        ("tlsCertificateKeyFilePassword=hun&ter2=x", "option 2 after ?"),
        ("tls=hunter2", "the option tls in the MongoDB URI has a wrong value"),
        ("authMechanismProperties=hunter2:x", "the option authMechanismProperties in"),
        ("w=1;maxPoolSize", "the option maxPoolSize in"),
        ("tls=true&TLS=true", "the option TLS is in the MongoDB URI twice"),
        ("compressors=zlib,hunter2", "takes snappy, zlib, zstd"),
        (
            "tlsCAFile=/no/such/file",
            "the file that tlsCAFile names in the MongoDB URI cannot be read (No such",
        ),
        ("tlsInsecure=true&tlsAllowInvalidHostnames=true", "do not go with each other"),
        ("loadBalanced=true&replicaSet=a", "do not go with each other"),
    ],
)
def test_a_bad_option_is_pointed_at_and_never_quoted(options, said):
    assert said in refusal(f"{ADDRESS}?{options}")


def test_a_question_mark_in_the_password_is_not_taken_for_an_option():
    assert "percent-encode" in refusal("mongodb://user:123?ter2=x@127.0.0.1:1/cronce")


@pytest.mark.parametrize(
    ("uri", "module", "package", "requirement"),
    [
        (f"{ADDRESS}?compressors=zlib,snappy", "snappy", "python-snappy", "pymongo[snappy]"),
        (f"{ADDRESS}?authMechanism=MONGODB-AWS", "pymongo_auth_aws", "pymongo-auth-aws", "pymongo[aws]"),
        (f"{ADDRESS}?authMechanism=GSSAPI", "kerberos", "pykerberos", "pymongo[gssapi]"),
        ("mongodb+srv://user:hunter2@cluster.example.invalid", "dns", "dnspython", "dnspython"),
    ],
)
def test_a_missing_package_is_named(monkeypatch, uri, module, package, requirement):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"the package {package}, which is missing; run `pip install '{requirement}'`" in refusal(uri)


def test_the_missing_zstd_is_the_one_that_the_driver_would_import(monkeypatch):
    for module in ("zstandard", "backports.zstd", "compression.zstd"):
        monkeypatch.setitem(sys.modules, module, None)
    package = re.search(
        r"compressors=zstd .* needs the package (\S+),", refusal(f"{ADDRESS}?compressors=zstd")
    )[1]
    stand_in = ModuleType(package)
    monkeypatch.setitem(sys.modules, package, stand_in)
    if parent := package.rpartition(".")[0]:
        monkeypatch.setitem(sys.modules, parent, SimpleNamespace(zstd=stand_in))
    with warnings.catch_warnings(action="error"):
        Store(f"{ADDRESS}?compressors=zstd")


def test_sound_options_are_used(cluster):
    tags = "readPreference=nearest&readPreferenceTags=dc:a&readPreferenceTags="
    with Client(f"{cluster.uri}&compressors=zlib&APPNAME=a%26b&{tags}") as client:
        assert client.status() == []


def test_the_application_s_warning_filters_are_not_changed_even_for_a_moment():
    Store(ADDRESS)  # Its imports may add filters of their own.
    filters, seen = list(warnings.filters), []
    # What another thread would find, whenever it ran.
    sys.setprofile(lambda *_: seen.append(warnings.filters == filters))
    try:
        Store(f"{ADDRESS}?tls=true")
    finally:
        sys.setprofile(None)
    assert set(seen) == {True}
