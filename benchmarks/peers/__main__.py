"""normjit beside other CPU libraries. Progress goes to stderr, and Markdown to stdout."""

import argparse
import ctypes
import os
import sys
from pathlib import Path

from peers import cases, report
from peers.results import PEERS, Results

# OpenMP's workers stay awake from one call to the next, and sleep soon after their turn.
OPENMP_SPINS = 30_000


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def width(text: str) -> int:
    # The streaming copy moves whole cache lines.
    if positive(text) % 32 != 0:
        raise argparse.ArgumentTypeError(f"{text} is not a multiple of 32")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument_group(
        "cases", "Each takes several values; all by default."
    ).add_argument
    add("--op", nargs="+", choices=cases.OPS, default=cases.OPS)
    add("--dtype", nargs="+", choices=cases.DTYPES, default=cases.DTYPES)
    add("--hidden", nargs="+", type=width, default=cases.WIDTHS)
    add("--rows", nargs="+", type=positive, default=cases.ROWS)
    add("--threads", nargs="+", type=positive, default=sorted({1, len(os.sched_getaffinity(0))}))
    add("--placement", nargs="+", choices=cases.PLACEMENTS, default=cases.PLACEMENTS)
    add("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    add = parser.add_argument
    add(
        "--scaling",
        action=argparse.BooleanOptionalAction,
        help="the check at ten times the rows; on unless --hidden or --rows is given",
    )
    add("--rounds", type=positive, default=3, help="the fewest turns for a case (%(default)s)")
    add("--seconds", type=float, default=0.08, help="the least time for a case (%(default)s)")
    add("--json", type=Path, default="build/bench.json", help="the results (%(default)s)")
    add("--plot", type=Path, default="build/bench.png", help="their plot (%(default)s)")
    add(
        "--onednn",
        type=Path,
        metavar="FILE",
        help="the library, if not the one that ./dev installs",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--report", action="store_true", help="only print and plot the results in --json")
    add("--warm", action="store_true", help="only fill the cache of torch.compile")
    options = parser.parse_args()
    if options.scaling is None:
        options.scaling = (options.hidden, options.rows) == (cases.WIDTHS, cases.ROWS)
    if options.report and not options.json.is_file():
        parser.error(f"there are no results in {options.json}")
    for path in (options.json, options.plot):
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    return options


def load_runtimes(options: argparse.Namespace) -> None:
    """This must precede the import of PyTorch, which loads OpenMP and the C++ library."""
    os.environ["GOMP_SPINCOUNT"] = str(OPENMP_SPINS)
    # A pool of compiling processes would start up while the first cases are timed.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    if "onednn" not in options.peers:
        return
    if options.onednn is None:
        print("oneDNN is not installed, so it is left out", file=sys.stderr)
        options.peers.remove("onednn")
    else:
        ctypes.CDLL(options.onednn)  # It brings a newer C++ library than the system's.


def main() -> None:
    options = parse_options()
    if options.report:
        results = Results.load(options.json)
    else:
        load_runtimes(options)
        from peers import run

        if options.warm:
            run.warm(options)
            return
        results = run.run(options)
    print(report.markdown(results))
    if report.judged(results):
        from peers import plot

        plot.draw(results, options.plot)


if __name__ == "__main__":
    main()
