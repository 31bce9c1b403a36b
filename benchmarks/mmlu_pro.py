"""MMLU-Pro's published replies, graded by `choice`: `python benchmarks/mmlu_pro.py FOLDER`.

FOLDER holds the zip files of eval_results/ in TIGER-AI-Lab/MMLU-Pro.
"""

import asyncio
import json
import sys
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from twoclocks.cases.case import Case
from twoclocks.scoring.choice import Choice


def published(folder: Path) -> Iterator[dict]:
    """Each reply's row. Some files also hold bare strings, and copies of macOS's file attributes."""
    for path in sorted(folder.glob("*.zip")):
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                if name.endswith(".json") and not name.startswith("__MACOSX"):
                    yield from (row for row in json.loads(archive.read(name)) if isinstance(row, dict))


async def main(folder: Path) -> None:
    scorer, counts = Choice(), Counter()
    for row in published(folder):
        reply = row.get("model_outputs", row.get("generated_text"))
        score = await scorer.score(Case("", {}, (row["answer"],)), reply, None)
        counts["replies"] += 1
        counts["passed"] += score.passed
        counts["no answer found"] += not score.found
        if row["pred"]:
            counts["the authors extracted a letter"] += 1
            counts["the same letter"] += score.extracted == row["pred"]
    for name, count in counts.items():
        print(f"{name}: {count:,}")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
