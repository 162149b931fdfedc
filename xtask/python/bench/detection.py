"""Times a COCO evaluator on the boxes that firebox's benchmark wrote. The last line is in seconds.

Reading and indexing the boxes is not timed. The twelve figures must be those of firebox.
"""

import json
import math
import sys
import time
from pathlib import Path
from typing import Any


def dataset(written: dict[str, Any], side: str, extra: str) -> dict[str, Any]:
    """One side of the boxes in COCO's format. `extra` names its third list."""
    annotations: list[dict[str, Any]] = []
    for image in written["images"]:
        lists = (image[side][name] for name in ("boxes", "labels", extra))
        for (x1, y1, x2, y2), label, value in zip(*lists, strict=True):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image["id"],
                    "category_id": label,
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                    "area": (x2 - x1) * (y2 - y1),
                    "iscrowd": 0,
                    extra: value,
                }
            )
    return {
        "images": [{"id": image["id"]} for image in written["images"]],
        "categories": [{"id": label} for label in range(written["classes"])],
        "annotations": annotations,
    }


def library(name: str) -> tuple[Any, Any]:
    """Its classes for a set of boxes and for an evaluation."""
    if name == "faster-coco-eval":
        import faster_coco_eval

        return faster_coco_eval.COCO, faster_coco_eval.COCOeval_faster
    assert name == "pycocotools", name
    from pycocotools import coco, cocoeval

    return coco.COCO, cocoeval.COCOeval


def evaluate(name: str, file: str) -> float:
    written = json.loads(Path(file).read_text())
    boxes, evaluator = library(name)
    truth, found = boxes(), boxes()
    truth.dataset = dataset(written, "truth", "iscrowd")
    found.dataset = dataset(written, "found", "score")
    truth.createIndex()
    found.createIndex()

    started = time.perf_counter()
    evaluation = evaluator(truth, found, "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    taken = time.perf_counter() - started

    for ours, theirs in zip(written["figures"], evaluation.stats[:12], strict=True):
        assert math.isclose(ours, theirs, abs_tol=1e-9), (written["figures"], evaluation.stats)
    return taken


if __name__ == "__main__":
    print(evaluate(*sys.argv[1:]))
