"""A real node with `--http`, and a client for it."""

import httpx

from tests.support.waiting import wait_for


class Site(httpx.Client):
    def __init__(self, cluster, name="a", *flags, token=None, read_token=None, **options):
        flags = ("--http", "127.0.0.1:0", "--log-format", "json", *flags)
        tokens = {"CRONCE_HTTP_TOKEN": token, "CRONCE_HTTP_READ_TOKEN": read_token}
        env = {variable: value for variable, value in tokens.items() if value}
        self.node = cluster.start(name, *flags, env=env, **options)
        self.url = wait_for(lambda: self.node.events("serving"), 60)[0]["url"]
        # Both ends drop an idle connection after 5 s, so a request could meet one as it closes.
        fresh = httpx.Limits(max_keepalive_connections=0)
        super().__init__(base_url=self.url, timeout=60, trust_env=False, limits=fresh)

    def read(self, path, **params):
        answer = self.get(path, params=params)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def do(self, path, body=None):
        answer = self.post(path, json=body)
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def finish(self, task_id):
        """The task's last run."""
        wait_for(lambda: self.read(f"/api/tasks/{task_id}")["ended"], 60)
        return self.read(f"/api/tasks/{task_id}")["run"]

    def run(self, job, payload=None):
        return self.finish(self.do(f"/api/jobs/{job}/trigger", {"payload": payload})["task_id"])
