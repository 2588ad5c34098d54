"""Run scenarios, print the tables, and keep the results."""

import argparse
import sys
import traceback
from dataclasses import fields, replace
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.chart import lateness_chart
from benchmarks.findings import Finding
from benchmarks.plan import PRESETS, Plan
from benchmarks.report import as_json, as_markdown, describe_machine
from benchmarks.scenarios import SCENARIOS
from benchmarks.trials import Bench

RESULTS = Path(__file__).with_name("results")
_SIZES = [size for size in fields(Plan) if size.metadata]


def parse_arguments() -> tuple[list[str], Plan, Path]:
    listing = "\n".join(f"  {name:19}{scenario.__doc__}" for name, scenario in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Fails if a scenario breaks or Cronce doubles or loses a run, not for a missed target.",
        epilog=f"scenarios:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", metavar="scenario", help="by default, all")
    parser.add_argument("--quick", dest="preset", action="store_const", const="quick", help="a shorter run")
    parser.add_argument("--smoke", dest="preset", action="store_const", const="smoke", help="tiny sizes")
    parser.add_argument("--no-peers", action="store_true", help="measure Cronce alone")
    parser.add_argument("--chart", type=Path, default=RESULTS / "lateness.svg", help="where to put the chart")
    for size in _SIZES:
        parser.add_argument(
            f"--{size.name}", type=int, metavar="N", help=f"{size.metadata['help']} ({size.default:,})"
        )
    given = parser.parse_intermixed_args()
    if unknown := [name for name in given.scenarios if name not in SCENARIOS]:
        parser.error(f"no scenario {unknown[0]!r}; there are {', '.join(SCENARIOS)}")
    sizes = {size.name: value for size in _SIZES if (value := getattr(given, size.name)) is not None}
    plan = replace(PRESETS[given.preset or "full"], peers=not given.no_peers, **sizes)
    if min(sizes.values(), default=1) < 1 or 60 % plan.period or plan.period in (1, 60):
        parser.error("sizes must be positive, and the period must be from 2 to 30 and divide 60")
    return given.scenarios or list(SCENARIOS), plan, given.chart


def main() -> int:
    names, plan, chart_file = parse_arguments()
    machine, bench = describe_machine(), Bench(plan)
    findings: list[Finding] = []
    failures: dict[str, str] = {}
    for name in names:
        print(f"{name}: {SCENARIOS[name].__doc__}", file=sys.stderr)
        try:
            findings.extend(SCENARIOS[name](bench))
        except KeyboardInterrupt:
            failures[name] = "interrupted"
            break
        except Exception as error:
            traceback.print_exc()
            failures[name] = repr(error)

    tables = as_markdown(machine, bench.trials, findings)
    print(f"\n{tables}")
    RESULTS.mkdir(exist_ok=True)
    stem = RESULTS / datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
    files = {
        stem.with_suffix(".json"): as_json(machine, bench, findings, failures),
        stem.with_suffix(".md"): tables,
    }
    if chart := lateness_chart(bench.trials, plan.jobs, machine["hardware"]):
        files[chart_file] = chart
    for path, content in files.items():
        path.write_text(content)
        print(f"Wrote {path}", file=sys.stderr)

    ours = [trial for trial in bench.trials if trial["contender"] == "Cronce"]
    if any(trial.get("doubled") or trial.get("missing") for trial in ours):
        failures["runs"] = "Cronce doubled or missed some"
    for name, reason in failures.items():
        print(f"Failed: {name}: {reason}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
