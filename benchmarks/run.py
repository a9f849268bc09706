"""Reproduce the published figures: `python benchmarks/run.py CORPUS [TOPIC ...]`.

Each topic runs in a fresh process, with the garbage collector on.
"""

import argparse
import importlib
import subprocess
import sys
from pathlib import Path

TOPICS = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))


def run_topic(topic: str, corpus: Path) -> bool:
    """Print one topic's figures, and say whether all met their targets."""
    print(f"== {topic}", flush=True)
    met = True
    for figure in importlib.import_module(f"bench_{topic}").figures(corpus):
        missed = figure.target is not None and figure.value > figure.target
        verdict = "" if figure.target is None else f"{'MISSES' if missed else 'meets'} {figure.target:g}"
        print(f"{figure.name:<66} {figure.value:>10.4g}  {verdict:<13} {figure.detail}", flush=True)
        met &= not missed
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with pt2/, onnx/, packing/ and baselines.json")
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"any of {', '.join(TOPICS)} (default: all)")
    arguments = parser.parse_args()
    topics = arguments.topics or TOPICS
    if unknown := sorted(set(topics) - set(TOPICS)):
        parser.error(f"no such topic: {', '.join(unknown)}")
    if len(topics) == 1:
        return int(not run_topic(topics[0], arguments.corpus))
    return max(subprocess.call([sys.executable, __file__, arguments.corpus, topic]) for topic in topics)


if __name__ == "__main__":
    sys.exit(main())
