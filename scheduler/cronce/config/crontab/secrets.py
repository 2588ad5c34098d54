"""Guesses at whether text holds a secret."""

import re

_WORDS = r"(?:pass(?:word|wd|phrase)?|_pwd|secret|token|credentials?|(?:\b|_|api)key|\bauth)"
# A value that starts with $ or / only points at the secret.
_VALUE = r"""["']?[^\s"'$/`-]"""
_SIGNS = re.compile(
    "|".join(
        (
            rf"{_WORDS}(?:_?(?:key|base))?[\"']?[ \t]*=[ \t]*{_VALUE}",
            rf"--[\w-]{{0,20}}{_WORDS}[ \t]+{_VALUE}",
            rf"(?:authorization:[ \t]*(?:bearer|basic|token)|x-[\w-]{{0,20}}(?:key|token):)[ \t]*{_VALUE}",
            r"://[^\s:/@]{0,100}:[^\s$@][^\s@]{0,200}@",
            rf"\b(?:mysql|mariadb)[^;|]{{0,200}} (?-i:-p){_VALUE}",
            rf"\b(?:sshpass|mongo\w{{0,7}}|redis-cli)\b[^;|]{{0,200}} -[pa][ \t]*(?![0-9]+\b){_VALUE}",
            rf"(?:-u|--user)[ =]?[\"']?[\w.@-]{{1,100}}:{_VALUE}",
            r"hooks\.slack\.com/|hc-ping\.com/|/api/webhooks/|api\.telegram\.org/bot",
            r"(?-i:\bAKIA[0-9A-Z]{16}|\bgh[pos]_\w{20}|\bxox[abp]-|\bsk_live_)",
        )
    ),
    re.IGNORECASE,
)


def holds_secret(text: str) -> bool:
    return bool(_SIGNS.search(text))


def is_secret_variable(name: str, value: str) -> bool:
    """Cron expands nothing in a value, so here a leading $ is part of the secret."""
    named = re.search(rf"{_WORDS}(?:_?(?:key|base))?$", name, re.IGNORECASE)
    return bool(named and value and not value.startswith("/")) or holds_secret(value)
