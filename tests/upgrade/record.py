"""`python -m tests.upgrade.record 1` runs that release, and writes down what later ones must keep.

To add a release, copy the newest folder in tests/data/releases, put its commit in the file `commit`, add
its new keys to every-key.yaml, and record it. Never record a release again to make a test pass.
"""

import json
import subprocess
import sys
from pathlib import Path

from tests.support import servers
from tests.support.cluster import Cluster
from tests.support.waiting import wait_for
from tests.upgrade import dump, recordings
from tests.upgrade.releases import Release

_SCRIPT = """
echo "$CRONCE_JOB, before the upgrade"
case "$CRONCE_JOB:$CRONCE_ITEM$CRONCE_PAYLOAD" in
  retried:* | poison:* | report:* | statements:b* | 'mail:"bounced"') exit 3 ;;
  dump:* | statements:c* | 'orders:"7 paid"') exec sleep 600 ;;
esac
"""


def record_database(cluster: Cluster, release: Release) -> None:
    """Leaves work of every kind unfinished, and then loses the only node."""
    command = release.command()

    def cronce(*arguments: str, input: str = "") -> None:
        options = {"cwd": cluster.folder, "env": cluster.env, "input": input, "text": True}
        subprocess.run([*command, *arguments], check=True, stdout=subprocess.DEVNULL, **options)

    def enqueue(job: str, payload: str, *options: str) -> None:
        cronce("enqueue", job, "--payload", json.dumps(payload), *options)

    def wait_for_run(job: str, state: str, **more: object) -> None:
        wait_for(lambda: cluster.runs(job, state=state, **more), what=f"{job} to be {state}")

    with recordings.set_up(cluster, release, _SCRIPT) as webhook:
        webhook.down.add("alerts")
        node = cluster.start("old", command=command)
        wait_for_run("paused", "succeeded")
        cronce("pause", "paused")
        cronce("trigger", "paused", "--payload", '"held back"')
        enqueue("mail", "welcome", "--key", "welcome", "--wait")
        enqueue("mail", "bounced")
        enqueue("mail", "in an hour", "--delay", "1h", "--key", "reminder")
        enqueue("mail", "in a week", "--delay", "7d")
        enqueue("orders", "7 placed", "--group", "7", "--wait")
        for step in ("paid", "packed", "sent"):
            enqueue("orders", f"7 {step}", "--group", "7")
        enqueue("orders", "8 placed", "--group", "8", "--delay", "1h")
        enqueue("orders", "8 paid", "--group", "8")
        enqueue("poison", "unreadable")
        cronce("trigger", "statements", "--payload", '"March"')
        cronce("trigger", "report")
        cronce("trigger", "dump")
        wait_for_run("dump", "running")
        cronce("trigger", "vacuum")

        for job in ("retried", "mail", "poison", "report"):
            wait_for_run(job, "failed")
        wait_for_run("paused", "skipped")
        wait_for_run("orders", "running")
        wait_for_run("statements", "running", item="c")
        wait_for(lambda: cluster.lock("vacuum").get("waits_for") == "turn")
        wait_for(lambda: node.log().count("did not reach") >= 2)
        # Between two slots, so that `tick` has no run to lose.
        ticks = len(cluster.runs("tick", state="succeeded"))
        wait_for(lambda: len(cluster.runs("tick", state="succeeded")) > ticks)
        wait_for(lambda: cluster.lock("tick")["status"] == "idle")
        node.lose_host()
        cronce("enqueue", "lines", "--each", "-", input='"x"\n"y"\n')
    dump.save(cluster.db, release.folder / "database.jsonl")


def _write(path: Path, parts: dict) -> None:
    lines = (f"{json.dumps(name)}: {json.dumps(part)}" for name, part in sorted(parts.items()))
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(release: Release) -> None:
    python, folder = release.install(), release.folder
    with servers.replica_set() as server:
        with Cluster(server) as cluster:
            record_database(cluster, release)
            _write(
                folder / "digests.json", recordings.ask(cluster, python, "digests", folder / "every-key.yaml")
            )
        with Cluster(server) as cluster:
            _write(folder / "surface.json", recordings.take_surface(cluster, release, python))


if __name__ == "__main__":
    main(Release(sys.argv[1]))
