"""Times gc_backend beside its peers, and writes results.json, results.md and results.png."""

import argparse
import itertools
import sys
from pathlib import Path

from benchmarks import plot, report, results, startup
from benchmarks.case import FIXED_SUITE
from benchmarks.cases import FAMILIES, all_cases
from benchmarks.cases.sizes import Sizes


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    option = parser.add_argument
    families = [*FAMILIES, startup.FAMILY]
    option("--family", nargs="+", choices=families, default=families, help="default: all")
    option("--match", nargs="+", default=[""], metavar="TEXT", help="names with any of these texts")
    option("--fixed", action="store_true", help="only the fixed add and softmax suite")
    option(
        "--peers",
        nargs="*",
        choices=["torch", "compile", "ncnn", "numpy"],
        help="default, where installed: torch compile ncnn on a GPU; ncnn numpy on a CPU driver",
    )
    option("--everywhere", action="store_true", help="run compile and ncnn on every case they can")
    option("--seed", type=int, help="draw extra shapes for each family")
    option("--round-ms", type=float, help="length of a round (default: 10; 200 on a CPU driver)")
    option("--out", type=Path, default=Path("build/benchmarks"), help="default: %(default)s")
    option("--report", nargs="+", type=Path, metavar="JSON", help="merge saved runs; time nothing")
    return parser.parse_args()


def measure(arguments: argparse.Namespace) -> results.Run:
    # Imported here so that --report needs neither the built library nor a device.
    from benchmarks import runner
    from benchmarks.libraries.ours import describe_device

    for peer in arguments.peers or ():
        if not runner.installed(peer):
            sys.exit(f"--peers {peer}: the package {runner.PACKAGES[peer]} is not installed")
    families = set(arguments.family)
    if not runner.installed("torch") and (left_out := families.intersection(runner.NEEDS_TORCH)):
        print(f"Left out, since only PyTorch can check them: {', '.join(sorted(left_out))}")
        families -= left_out

    def chosen(family: str, name: str, group: str | None = None) -> bool:
        in_suite = group == FIXED_SUITE or not arguments.fixed
        return in_suite and family in families and any(text in name for text in arguments.match)

    environment, gpu = describe_device()
    sizes = Sizes(gpu, arguments.seed)
    cases = [c for c in all_cases(sizes).values() if chosen(c.family, c.name, c.group)]
    probes = [name for name in startup.PROBES if chosen(startup.FAMILY, name)]
    if not cases and not probes:
        sys.exit("No case matches.")

    print(*environment.values(), sep="; ", flush=True)
    bench = runner.Runner(
        sizes,
        environment["device"],
        arguments.peers,
        arguments.everywhere,
        (arguments.round_ms or (10 if gpu else 200)) / 1e3,
    )
    bench.prepare(cases)
    run = results.Run(environment, gpu, bench.versions)
    for result in itertools.chain(map(bench.run, cases), map(runner.run_probe, probes)):
        run.results.append(result)
        results.save([run], arguments.out / "results.json")
        print(report.line(result), flush=True)
    return run


def main() -> int:
    arguments = parse_arguments()
    arguments.out.mkdir(parents=True, exist_ok=True)
    if arguments.report:
        runs = results.merge(run for path in arguments.report for run in results.load(path))
        results.save(runs, arguments.out / "results.json")
    else:
        runs = [measure(arguments)]
    (arguments.out / "results.md").write_text(report.markdown(runs), encoding="utf-8")
    for run in runs:
        print("\n" + report.overview(run), flush=True)
    plot.draw(runs, arguments.out / "results.png")
    return int(not arguments.report and any(row.failed for row in runs[0].results))


if __name__ == "__main__":
    sys.exit(main())
