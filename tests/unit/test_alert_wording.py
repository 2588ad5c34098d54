"""An alert does not count a fan-out's cancelled items among its failed ones."""

from cronce.config.load import load_config
from cronce.model.alert import Alert, AlertEvent
from cronce.model.claim import Item
from cronce.model.run import Kind, Run, RunState
from cronce.node.alerts.wording import compose
from tests.model.builders import at


def test_only_failed_items_are_counted_as_more(tmp_path):
    (path := tmp_path / "cronce.yaml").write_text("jobs: {job: {command: 'true'}}")
    times = {"slot": at(0), "recorded_at": at(0)}
    run = Run(id="run.1", job="job", kind=Kind.SLOT, attempt=1, state=RunState.FAILED, failed=8, **times)
    alert = Alert("id", "job", AlertEvent.FAILURE, run.id, None)
    _, body = compose(load_config(path).jobs["job"], alert, run, [(Item("1", 0), run)], 5)
    assert body.endswith("Failed items:\n- 1: failed\nand 2 more")
