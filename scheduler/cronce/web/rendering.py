"""Templates to HTML. Everything is escaped, and no template marks anything as safe."""

import json
import re
from datetime import datetime
from functools import partial
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from cronce import __version__, text
from cronce.web.charts import seconds_of

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")


def segment(name: str) -> str:
    return quote(name, safe="@")


def _link(root: str, path: str, /, **query: object) -> str:
    given = {key: value for key, value in query.items() if value}
    return f"{root}{path}?{urlencode(given)}" if given else root + path


def _plain(output: str) -> str:
    """As a terminal would leave it, without the colours: a progress bar shows only its last state."""
    lines = _COLOUR_CODE.sub("", output).split("\n")
    return text.printable("\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines))


def _stamp(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"


templates = Environment(
    loader=PackageLoader("cronce.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals |= {"version": __version__}
templates.filters |= {
    "counted": text.counted,
    "duration": text.duration,
    "iso": text.iso,
    "relative": text.relative,
    "plain": _plain,
    "stamp": _stamp,
    "seconds_of": seconds_of,
    "as_json": lambda value: text.printable(json.dumps(value, ensure_ascii=False)),
    "number": "{:,}".format,
    "percent": "{:.2f}%".format,
    "segment": segment,
}


def render(request: Request, template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    """Every address in a template begins with `root`, or is made by `link`."""
    root = request.app.state.prefix
    page = templates.get_template(template).render(
        values,
        served_by=request.app.state.node_name,
        root=root,
        link=partial(_link, root),
        may_change=request.auth.may_change,
    )
    return HTMLResponse(page.encode(errors="replace"), status)
