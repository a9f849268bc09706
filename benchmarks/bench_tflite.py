"""The smallest arena that TFLite Micro runs each model in after `shrink`, as a share of the original's.

The models are in `tflite/` of the corpus, beside `targets.json`. One that the interpreter cannot run is left out.
"""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from measure import Figure

import tensorplan as tp
from tensorplan import tflite


def figures(corpus: Path) -> Iterator[Figure]:
    targets = json.loads((corpus / "tflite" / "targets.json").read_text())
    errors = []
    times = []
    for path in sorted((corpus / "tflite").glob("*.tflite")):
        started = time.process_time()
        model = tp.load(path)
        shrunk = model.shrink()
        times.append(time.process_time() - started)
        report = tflite.report(shrunk.model, shrunk.plan)
        try:
            before = model.measure().peak_bytes
        except tp.RunError:
            continue
        with tempfile.TemporaryDirectory() as folder:
            shrunk.model.save(Path(folder, path.name), shrunk.plan)
            after = tp.load(Path(folder, path.name)).measure().peak_bytes
        errors.append(abs(after - before - report.arena_change_bytes) / after)
        grown = report.file_bytes - report.stock_file_bytes
        detail = f"{before:,} to {after:,}; {shrunk.added_work:.1%} more multiply-adds; file {grown:+,}"
        yield Figure(f"{path.stem}: arena", after / before, targets.get(path.stem, 1), detail)
    yield Figure("largest error of the predicted change, as a share of the arena", max(errors), 0.01)
    yield Figure("most CPU seconds to open and shrink a model", max(times), 2)
