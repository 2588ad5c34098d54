"""`http` jobs, which run as calls in a shared worker."""

from functools import cache
from typing import TYPE_CHECKING, Any

from cronce.runners.calls import JobFailed
from cronce.text import iso

if TYPE_CHECKING:
    import ssl

    from cronce.context import Context


@cache
def _tls() -> "ssl.SSLContext":
    import httpx

    return httpx.create_ssl_context()


async def request(
    ctx: "Context", url: str, method: str | None, headers: dict[str, str] | None, body: Any
) -> None:
    import httpx

    if body is None:
        body = ctx.payload if ctx.item is None else ctx.item
    told = {"Cronce-Run-Id": ctx.run_id, "Cronce-Slot": iso(ctx.slot), "Cronce-Fence": str(ctx.fence)}
    content: dict[str, Any] = {"content": body} if isinstance(body, str) else {"json": body}
    try:
        # How long the answer may take is the job's `timeout` to say.
        async with (
            httpx.AsyncClient(verify=_tls(), timeout=httpx.Timeout(None, connect=30)) as client,
            client.stream(
                method or ("GET" if body is None else "POST"),
                url,
                headers=httpx.Headers(told | (headers or {}), encoding="utf-8"),
                **content,
            ) as response,
        ):
            status = f"HTTP {response.status_code} {response.reason_phrase}".strip()
            print(status)
            async for text in response.aiter_text():
                print(text, end="")
    except httpx.LocalProtocolError:
        raise JobFailed("a header is not valid HTTP; look for a line break in its value") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        # No traceback and no URL: either may hold a secret.
        raise JobFailed(f"the request failed: {type(error).__name__}: {error}") from None
    if not response.is_success:
        raise JobFailed(status)
