"""Where and as whom a job runs: `user`, `cwd`, `env_file` and `env`, resolved at launch."""

import io
import os
import pwd
from typing import Any, NamedTuple

from cronce.reading import MIB, Limits, TooLarge, Undecodable, read_text

Recipe = dict[str, Any]
"""How to run a job, as JSON. See recipes.py."""


class LaunchError(Exception):
    """The job cannot be started here. The message becomes the run's reason."""


class Setting(NamedTuple):
    env: dict[str, str]
    cwd: str | None
    user: pwd.struct_passwd | None
    """Set only if it differs from ours."""


def resolve(recipe: Recipe, inherited: dict[str, str]) -> Setting:
    env, account = dict(inherited), None
    if name := recipe.get("user"):
        try:
            account = pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
        except (KeyError, OverflowError):
            raise LaunchError(f"there is no user {name!r} on this node; create it, or use `run_on`") from None
        env.update(HOME=account.pw_dir, USER=account.pw_name, LOGNAME=account.pw_name)
        if account.pw_uid == os.geteuid():
            account = None
        elif os.geteuid() != 0:
            raise LaunchError(f"only a node that runs as root can become the user {name!r}")
        else:
            env.pop("CRONCE_MONGO_URI", None)  # Another user does not get the node's credentials.
    env.update(read_env_files(recipe))
    env.update(recipe.get("env", {}))
    if cwd := recipe.get("cwd"):
        cwd = _find_folder(cwd, env.get("HOME") or os.path.expanduser("~"))
        env["PWD"] = os.path.abspath(cwd)
    return Setting(env, cwd, account)


def _find_folder(cwd: str, home: str) -> str:
    if cwd in ("~", "~/") and not os.path.isdir(home):
        return "/"  # Accounts such as `nobody` have no home, and cron runs their jobs all the same.
    if cwd == "~" or cwd.startswith("~/"):
        cwd = home + cwd[1:]
    if not os.path.isdir(cwd):
        raise LaunchError(f"the folder {cwd!r} (`cwd`) does not exist on this node")
    return cwd


def read_env_files(recipe: Recipe) -> dict[str, str]:
    variables = {}
    for path in recipe.get("env_file", ()):
        from dotenv.parser import parse_stream

        try:
            with open(os.path.expanduser(path), "rb") as file:
                text = read_text(file, Limits(4 * MIB))
        except OSError as error:
            raise LaunchError(f"cannot read the env_file {path!r}: {error.strerror}") from None
        except TooLarge as error:
            raise LaunchError(f"the env_file {path!r} {error}; let the job read such data itself") from None
        except Undecodable as error:
            raise LaunchError(
                f"cannot read the env_file {path!r}: it is not {error.encoding} in line {error.line}; "
                "save it as UTF-8"
            ) from None
        for binding in parse_stream(io.StringIO(text, newline=None)):
            if binding.error:
                raise LaunchError(f"{path}:{binding.original.line}: expected NAME=value")
            if binding.key and binding.value is not None:
                variables[binding.key] = binding.value
    return variables
