"""The random sample of a sweep's answers that a person labels.

Each sample is kept in the ledger, as `sweeps/NAME/_samples/ID.json`. A labels file is recognised by the answers
that it marks, so it may lose every other column and be sorted in any way.
"""

import json
from typing import TypedDict

import pandas as pd

from twoclocks.errors import LedgerDamaged
from twoclocks.keys import digest
from twoclocks.ledger.files import LogFiles
from twoclocks.results.case_cells import EXPECTED, case_cells, read_in_parts, short_digest
from twoclocks.results.table import SweepTable, to_list

UNIT = ["case_id", "variant", "repeat"]
_FOLDER = "_samples"


class Sample(TypedDict):
    """`units` has each drawn answer's case id, variant, repeat and digest, in the order of the draw.

    `drawn_from` has a digest of all the answers of each variant.
    """

    id: str
    seed: int
    units: list[tuple[str, str, int, str]]
    drawn_from: dict[str, str]


def answered_units(table: SweepTable) -> pd.DataFrame:
    """The units whose last record holds an answer, with a digest of that and its case as `answer`."""
    cells = case_cells(table).sort_index(axis=1)
    if "input" in cells:  # A column that is added for a better judge leaves the labels standing.
        cells = cells[["input", EXPECTED]]
    questions = dict(zip(cells.index, map(" ".join, cells.to_numpy().tolist()), strict=True))
    answers = [
        None if output is None else short_digest(f"{questions[case_id]} {output}")
        for part in read_in_parts(table, ["case_id", "output"], table.units.index.to_series())
        for case_id, output in zip(part["case_id"], to_list(part["output"]), strict=True)
    ]
    units = (
        table.named(table.units)
        .assign(answer=pd.Series(answers, table.units.index, object))
        .astype({"variant": str})
    )
    return units[units["answer"].notna()]


def answers_by_variant(answered: pd.DataFrame) -> dict[str, str]:
    """A digest of each variant's answers. It changes if one does, or if one is added or dropped."""
    return {
        str(variant): digest(sorted(map(str, units[["case_id", "repeat", "answer"]].to_numpy().tolist())))
        for variant, units in answered.groupby("variant")
    }


def draw_sample(answered: pd.DataFrame, cases: int, seed: int) -> Sample:
    """Every variant's answer to this many cases, in one repeat. A larger sample holds every case of a smaller one.

    The draw depends on the answers, so labels of earlier answers cannot pass for a sample of these.
    """
    drawn_from = answers_by_variant(answered)
    salt = digest(seed, drawn_from)
    chosen = sorted(answered["case_id"].unique(), key=lambda case_id: digest(salt, case_id))[:cases]
    units = answered[answered["case_id"].isin(chosen)][[*UNIT, "answer"]].to_numpy().tolist()
    units.sort(key=lambda unit: digest(salt, unit[0], unit[2]))
    one_repeat = {(case_id, variant): (repeat, answer) for case_id, variant, repeat, answer in units}
    # Shuffled within a case too, so that no variant is always read first.
    order = sorted(one_repeat, key=lambda pair: (digest(salt, pair[0]), digest(salt, pair)))
    drawn = [(*pair, *one_repeat[pair]) for pair in order]
    return Sample(id=f"s{digest(drawn, drawn_from)[:10]}", seed=seed, units=drawn, drawn_from=drawn_from)


def save_sample(files: LogFiles, sample: Sample) -> None:
    files.store.create(f"{files.folder}/{_FOLDER}/{sample['id']}.json", json.dumps(sample).encode())


def saved_samples(files: LogFiles) -> list[Sample]:
    samples = []
    for name in sorted(files.store.list(f"{files.folder}/{_FOLDER}")):
        try:
            samples.append(json.loads(files.get(path := f"{files.folder}/{_FOLDER}/{name}")))
        except ValueError:
            raise LedgerDamaged(f"{files.store.address}/{path} is damaged. Restore or delete it.") from None
    return samples
