"""Two of each service under load and faults, then the audit. `scripts/chaos` runs this."""

import argparse
import asyncio
import secrets
import statistics
import sys
import tempfile
import time
from contextlib import redirect_stdout

from chaos.audit import KINDS, audit
from chaos.cluster import Cluster
from chaos.faults import Faults
from chaos.load import chatting, crowd

_RESUME_MARGIN_SECONDS = 2


async def run(*, turns, faults, sessions, lease, seed, pause=0.5, webhook_refuses_every=100):
    """At least that many turns. `faults` is how many to make of leases, and how many of peers."""
    async with (
        Cluster(lease, seed=seed) as cluster,
        crowd(cluster.services["gateway"], sessions, cluster.random) as people,
    ):
        made = Faults(cluster)
        cluster.app.refuses_every = webhook_refuses_every
        async with chatting(people):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(made.make(made.of_leases, faults[0], pause))
                tasks.create_task(made.make(made.of_peers, faults[1], pause))
            while sum(person.turns for person in people) < turns:
                await asyncio.sleep(0.1)
        cluster.app.refuses_every = None
        report = await audit(cluster.fetch, cluster.app, people)
        report.seen["sends repeated under their key"] = cluster.app.send_calls - report.seen["sends"]
        report.seen["webhooks refused"] = cluster.app.webhooks_refused
        for service, group in cluster.services.items():
            for newt in group:
                report.expect(newt.process.running, "failed", f"a {service} ended by itself")
                report.expect("Traceback" not in newt.log, "failed", f"a {service} logged a traceback")
                report.seen["leases lost by a living runner"] += newt.log.count("lost the lease")
    return report, made


def main():
    parser = argparse.ArgumentParser("scripts/chaos", description="Break newt under load, then audit it.")
    parser.add_argument("--turns", type=int, default=5000, help="at least this many")
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--sessions", type=int, default=32)
    parser.add_argument("--lease", type=float, default=2, help="seconds")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="timing still varies")
    parser.add_argument("--minutes", type=float, default=30, help="give up after this long")
    options = parser.parse_args()
    of_leases, started = options.faults * 2 // 5, time.monotonic()  # these take longer
    running = run(
        turns=options.turns,
        faults=(of_leases, options.faults - of_leases),
        sessions=options.sessions,
        lease=options.lease,
        seed=options.seed,
    )
    with tempfile.NamedTemporaryFile("w", prefix="newt-chaos-", suffix=".log", delete=False) as logs:
        print(f"seed {options.seed}; the services' logs will be in {logs.name}", flush=True)
        with redirect_stdout(logs):
            report, made = asyncio.run(asyncio.wait_for(running, options.minutes * 60))

    print(f"\n{made.made.total()} faults in {time.monotonic() - started:.0f} s")
    for table in (made.made, report.seen):
        print(*(f"{count:8} {name}" for name, count in sorted(table.items())), "", sep="\n")
    for kind in KINDS:
        found = report.findings.get(kind, [])
        print(f"{len(found):8} {kind}", *found[:10], sep="\n           ")
    target = options.lease + _RESUME_MARGIN_SECONDS
    late = sum(seconds > target for seconds in made.resumes)
    if made.resumes:
        print(
            f"\n{len(made.resumes)} turns of killed runners resumed after "
            f"{statistics.median(made.resumes):.2f} s (median) and {max(made.resumes):.2f} s at most; "
            f"{late} missed the target of {target:g} s"
        )
    sys.exit(bool(report.findings or late))


if __name__ == "__main__":
    main()
