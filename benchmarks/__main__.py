"""Runs the named cases, or all. Once every case has a result, it rewrites the figures in docs/."""

import json
import logging
import sys

from benchmarks import cold_start, head_to_head, pairs, report, scale, serving, siblings, size, wave
from benchmarks.targets import targets
from sandbox import ROOT, bundle, tools
from sandbox.stack import Sandbox

RESULTS = ROOT / "build/bench.json"
CASES = {
    "outages": serving.outages,
    "pairs": pairs.pairs,
    "small": head_to_head.small,
    "full": head_to_head.full,
    "budget": head_to_head.budget,
    "pods": scale.many_pods,
    "wave": wave.wave,
    "cold": cold_start.cold_start,
    "heavy": size.heavy_pods,
    "siblings": siblings.many_siblings,
    "blocked": scale.blocked,
    "nodes": scale.many_nodes,
    "crowded": size.crowded_cluster,
}


def main(*names: str) -> int:
    if unknown := set(names) - set(CASES):
        print(f"CASES takes {' '.join(CASES)}, not {' '.join(unknown)}", file=sys.stderr)
        return 2
    results = json.loads(RESULTS.read_text()) if names and RESULTS.exists() else {}
    RESULTS.parent.mkdir(exist_ok=True)
    # A case ends by killing what still runs, and moto would print each kill as a task's failure.
    logging.getLogger("moto.stepfunctions").setLevel(logging.CRITICAL)
    with Sandbox() as box:
        box.function.python = tools.lambda_python() / "python3.13"
        box.function.bundle = bundle.build(box.folder)
        for name in names or CASES:
            results[name] = CASES[name](box)
            print(name, json.dumps(results[name]), flush=True)
            RESULTS.write_text(json.dumps(results))
    if set(results) != set(CASES):
        return 0
    print(report.write(results))
    return 0 if all(target.met for target in targets(results)) else 1


sys.exit(main(*sys.argv[1:]))
