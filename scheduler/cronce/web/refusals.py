"""Answers to those who are not let in: a page for a person, and JSON for a program."""

from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from cronce.web.browsers import is_navigation, is_own_script
from cronce.web.problems import as_json
from cronce.web.rendering import templates

OPEN_FILES = ("/static/dashboard.css", "/static/login.css", "/static/login.js", "/static/icon.svg")
"""What these pages load, which therefore needs no token."""


def refuse(request: Request, refusal: HTTPException) -> Response:
    status = refusal.status_code
    if is_navigation(request.headers):
        return outside_page(request, "refusal.html", status, refusal.headers, message=refusal.detail)
    if status == 401 and is_own_script(request.headers):
        # With a challenge, the browser would put its own prompt over the page.
        return as_json(status, "you are not logged in, or no longer; log in again")
    return as_json(status, refusal.detail, refusal.headers)


def outside_page(
    request: Request, template: str, status: int, headers: Mapping[str, str] | None, /, **values: object
) -> Response:
    """It says nothing of the cluster or the node."""
    page = templates.get_template(template).render(values, root=request.app.state.prefix)
    return HTMLResponse(page.encode(errors="replace"), status, headers)
