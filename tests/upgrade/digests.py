"""What nodes must agree on to share a job. `python -m tests.upgrade.digests YAML` prints it."""

import json
import sys
from pathlib import Path

from cronce.config.load import load_config


def _published(spec) -> dict:
    """This also runs under release 1, where a job's spec is the stored dict itself."""
    return spec if isinstance(spec, dict) else dict(spec.published)


def digests(path: Path) -> dict[str, dict]:
    jobs = load_config(path, {}).jobs
    return {name: {"definition": job.definition, "spec": _published(job.spec)} for name, job in jobs.items()}


if __name__ == "__main__":
    print(json.dumps(digests(Path(sys.argv[1]))))
