"""Reproduce the published figures: `python benchmarks/run.py [CORPUS] [TOPIC ...]`.

Each topic runs in a fresh process, with the garbage collector on.
"""

import argparse
import importlib
import os
import subprocess
import sys
from pathlib import Path

TOPICS = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
# The others read a corpus, which is not in this repository.
STANDALONE = ["classes", "executorch", "save", "scale", "shrink", "toposort", "weights"]


def run_topic(topic: str, corpus: list[Path]) -> bool:
    """Print one topic's figures, and say whether all met their targets."""
    print(f"== {topic}", flush=True)
    figures = importlib.import_module(f"bench_{topic}").figures
    met = True
    for figure in figures() if topic in STANDALONE else figures(*corpus):
        missed = figure.target is not None and figure.value > figure.target
        verdict = "" if figure.target is None else f"{'MISSES' if missed else 'meets'} {figure.target:.3g}"
        print(f"{figure.name:<66} {figure.value:>10.4g}  {verdict:<13} {figure.detail}", flush=True)
        met &= not missed
    return met


def main() -> int:
    needing = [topic for topic in TOPICS if topic not in STANDALONE]
    parser = argparse.ArgumentParser(
        usage="%(prog)s [CORPUS] [TOPIC ...]",
        description="Reproduce the figures of docs/performance.md. With no topic, run all that can be run.",
        epilog=f"Topics: {', '.join(STANDALONE)}. With CORPUS, the folder described there: {', '.join(needing)}.",
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    topics = parser.parse_args().words
    has_corpus = topics and topics[0] not in TOPICS and Path(topics[0]).is_dir()
    corpus = [Path(topics.pop(0))] if has_corpus else []
    if unknown := [topic for topic in topics if topic not in TOPICS]:
        parser.error(f"no such folder or topic: {', '.join(unknown)}")
    if not corpus and (lacking := [topic for topic in topics if topic in needing]):
        parser.error(f"give the corpus's folder for {', '.join(lacking)}; {', '.join(STANDALONE)} need none")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if len(topics) == 1:
        return int(not run_topic(topics[0], corpus))
    if not corpus and not topics:
        print(f"Left out, since they need the corpus: {', '.join(needing)}", flush=True)
    topics = topics or (TOPICS if corpus else STANDALONE)
    statuses = [subprocess.call([sys.executable, __file__, *corpus, topic]) for topic in topics]
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
