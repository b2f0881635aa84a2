"""Times evaltap and its peers side by side. docs/performance.md gives the method."""

import argparse
import json
import os
import platform
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from harness import own_workloads, peer_workloads
from harness.environments import OWN_ENVIRONMENTS, PEERS, install_evaltap, install_peer, package_of
from harness.isolation import can_isolate, isolate
from harness.measuring import Bench, Broken
from harness.ordering import call_ordering

WORKLOADS = {
    "few": peer_workloads.few_cases,
    "many": peer_workloads.many_cases,
    "calls": peer_workloads.model_calls,
    "score": peer_workloads.scoring_again,
    "replay": peer_workloads.replaying,
    "help": peer_workloads.printing_help,
    "scaling": own_workloads.scaling,
    "hook": own_workloads.hook_cost,
    "proxy": own_workloads.proxy_cost,
    "store": own_workloads.store_growth,
    "compare": own_workloads.comparing,
    "ordering": call_ordering,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, peers = parser.add_argument, list(map(package_of, PEERS))
    add("--workloads", nargs="+", choices=WORKLOADS, help="by default all; `ordering` only with --ollama")
    add("--peers", nargs="*", choices=peers, default=peers, help="by default all; with no name, none")
    add("--scale", type=float, default=1, help="multiplies the numbers of cases")
    add("--repeats", type=int, default=3, help="rounds of the quick runs (default: 3)")
    add("--limit", type=float, default=15, help="seconds after which a peer is stopped (default: 15)")
    add("--environments", type=Path, default=OWN_ENVIRONMENTS, help="the folder of the peers' environments")
    add("--installed", action="store_true", help="use this Python's evaltap instead of installing the checkout")
    add("--ollama", metavar="URL", help="an Ollama with smollm2:135m and smollm2:360m that nothing else is using")
    add("--out", type=Path, help="the JSON file to write (default: a new one in benchmarks/results/)")
    options = parser.parse_args()
    options.workloads = options.workloads or [name for name in WORKLOADS if name != "ordering" or options.ollama]
    if "ordering" in options.workloads and not options.ollama:
        parser.error("`ordering` needs --ollama URL")
    options.out = options.out or Path(__file__).parent / "results" / time.strftime("%Y-%m-%d-%H%M%S.json")
    return options


def set_up(options: argparse.Namespace, scratch: Path, isolated: bool) -> Bench:
    environments = options.environments.absolute()
    has_peers = any(WORKLOADS[name].__module__ == peer_workloads.__name__ for name in options.workloads)
    peers = [peer for peer in PEERS if has_peers and package_of(peer) in options.peers]
    if "promptfoo" in peers and not isolated:
        peers.remove("promptfoo")
        print("promptfoo is left out: it posts an event even with telemetry off, and there is no network namespace.\n")
    for peer in peers:
        install_peer(peer, environments)
    ours = (Path(sys.executable).parent,) * 2 if options.installed else install_evaltap()
    ollama = options.ollama and options.ollama.rstrip("/")
    return Bench(scratch, *ours, environments, peers, options.scale, options.repeats, options.limit, ollama)


def measure(name: str, bench: Bench) -> dict:
    """Print a workload's tables, and return its part of the JSON."""
    print(name, file=sys.stderr)
    started, load = time.monotonic(), os.getloadavg()[0]
    try:
        outcome = WORKLOADS[name](bench)
    except Broken as error:
        print(f"### {name}\n\n**failed**: {error}\n", flush=True)
        return {"failures": [str(error)]}
    print(outcome.markdown(), flush=True)
    return {
        "title": outcome.title,
        "seconds": time.monotonic() - started,
        "load_before": load,
        "failures": [f"{entry.name}: {entry.failure}" for entry in outcome.entries if entry.failure],
        "over": {entry.name: entry.limit for entry in outcome.entries if entry.is_over},
        "samples": {entry.name: list(map(asdict, entry.samples)) for entry in outcome.entries},
        "goals": list(map(asdict, outcome.goals)),
    }


def main() -> int:
    options, isolated, results = parse_arguments(), can_isolate(), {}
    with tempfile.TemporaryDirectory(prefix="evaltap-benchmark-") as scratch:
        bench = set_up(options, Path(scratch), isolated)
        machine = f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}"
        versions = [PEERS[peer][0].replace("==", " ") for peer in bench.peers]
        print(f"{machine}. Scale {bench.scale:g}. Peers: {', '.join(versions) or 'none'}.\n")
        # First, since Ollama cannot be reached from the namespace.
        if "ordering" in options.workloads:
            results["ordering"] = measure("ordering", bench)
        if isolated:
            isolate()
        with bench.serving():
            results |= {name: measure(name, bench) for name in options.workloads if name != "ordering"}
    document = {"machine": machine, "scale": bench.scale, "peers": versions, "isolated": isolated, "workloads": results}
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text(json.dumps(document, indent=1))
    print(f"Every sample is in {options.out}.", file=sys.stderr)
    return 1 if any(result["failures"] for result in results.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
