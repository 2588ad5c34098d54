"""Two real nodes and a browser: directly, or logged in behind nginx with TLS, under a prefix."""

from contextlib import ExitStack, closing, contextmanager

from tests.support.cluster import Cluster
from tests.web.nginx import Nginx
from tests.web.serving import Site

TOKEN, READ_TOKEN = "f" * 48, "r" * 48


def until(name):
    return f"until test -e {name}; do sleep 0.1; done"


def row(page, key):
    return page.locator(f'tr[data-key="{key}"]')


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("main").get_by_role("link", name=name, exact=True).first.click()


def updated(page):
    """Waits until the page has fetched and shown itself, from now on."""
    for _ in range(2):
        with page.expect_request(lambda sent: sent.url == page.url and sent.resource_type == "fetch"):
            pass


class Stage:
    def __init__(self, cluster, site, url):
        self.cluster, self.site, self.url = cluster, site, url
        self.do, self.read, self.run, self.finish = site.do, site.read, site.run, site.finish

    def touch(self, name):
        (self.cluster.folder / name).touch()

    def trigger(self, job, payload=None):
        return self.do(f"/api/jobs/{job}/trigger", {"payload": payload})["task_id"]

    def enqueue(self, job, **body):
        return self.do(f"/api/jobs/{job}/enqueue", body)["task_ids"]

    def runs(self, job, **filters):
        return self.read("/api/runs", job=job, **filters)


@contextmanager
def staged(server, config, folder, *, proxied):
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster(server))
        cluster.allow_new_features()
        cluster.write_config(config)
        other = cluster.start("b", wait=False)
        flags = ("--http-prefix", "/cron") if proxied else ()
        site = stack.enter_context(closing(Site(cluster, "a", *flags, token=TOKEN, read_token=READ_TOKEN)))
        site.headers["authorization"] = f"Bearer {TOKEN}"
        other.wait_until_ready()
        front = (
            stack.enter_context(closing(Nginx(folder, site.url.removesuffix("/cron")))) if proxied else site
        )
        yield Stage(cluster, site, front.url)


def log_in(visit, stage, path="/", token=TOKEN, **options):
    page = visit(stage, f"{stage.url}/login", ignore_https_errors=True, **options)
    page.get_by_label("Name").fill("night-shift")
    page.get_by_label("Token").fill(token)
    press(page, "Log in")
    page.get_by_role("button", name="Log out").wait_for()
    page.goto(stage.url + path)
    return page
