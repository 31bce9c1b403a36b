"""The latency, tokens and dollars of each unit and variant, as first recorded and at the sweep's prices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from twoclocks.cost import dollars_at
from twoclocks.ledger.parquet import grouped
from twoclocks.ledger.sweeps import Error, State
from twoclocks.results.scores import later_scores
from twoclocks.results.summary_types import Figures, PriceSource, VariantCosts
from twoclocks.results.table import SweepTable, to_rows

UNIT_COLUMNS = ["answer_calls", "input_tokens", "cached_tokens", "output_tokens", "dollars", "judge_dollars"]
_SUMS = {"calls": "calls", "input": "input_tokens", "cached": "cached_tokens", "output": "output_tokens"}
_NUMBERS = (*_SUMS, "cache_write", "dollars")
_USE = pa.struct([("model", pa.string()), ("source", pa.string()), *((n, pa.float64()) for n in _NUMBERS)])
_STORED = pa.schema([("latency_s", pa.float64()), ("models", pa.list_(_USE))])
_APPS = ("function", "command", "http", "column")


@dataclass(frozen=True)
class Costs:
    """`answers` and `judges` have a row for each unit that has any, by its `unit` number.

    Their columns are `variant`, `latency_s`, `calls`, the three counts of tokens and `dollars`. NaN is unknown,
    and in `calls` it means that the answer made no metered call.
    """

    answers: pd.DataFrame
    judges: pd.DataFrame
    prices: list[PriceSource]

    def of_variant(self, name: str) -> VariantCosts:
        answers, judges = (rows[rows["variant"] == name] for rows in (self.answers, self.judges))
        return VariantCosts(
            **_figures(answers),
            answers=len(answers),
            metered_answers=int(answers["calls"].count()),
            judges=_figures(judges) if len(judges) else None,
        )

    def added_to(self, units: pd.DataFrame) -> pd.DataFrame:
        """Rows with a `unit` and a `latency_s`, given `UNIT_COLUMNS`. One with no answer keeps its own time."""
        rows = self.answers.astype(dict.fromkeys(_SUMS.values(), "Int64"))
        rows = rows.rename(columns={"calls": "answer_calls"}).assign(judge_dollars=self.judges["dollars"])
        rows = rows.reindex(units["unit"]).set_axis(units.index)
        return units.assign(latency_s=rows["latency_s"].fillna(units["latency_s"])).join(rows[UNIT_COLUMNS])


def model_variants(spec: dict[str, Any]) -> list[str]:
    """The names of the variants that are plain models, not apps."""
    return [name for name, variant in spec["variants"].items() if not any(map(variant.get, _APPS))]


def read_costs(table: SweepTable, prices: dict[str, Any] | None = None) -> Costs:
    """Any `prices` take the place of the sweep's own."""
    spec = table.plan["spec"] | ({"prices": prices} if prices else {})
    records = table.records
    is_result = records["state"].isin([State.ANSWER, State.TERMINAL])
    has_output = records["reason"].isna() | (records["reason"] == Error.SCORER_ERROR)
    in_plan = records["unit"].isin(table.units["unit"])
    outputs = records.loc[is_result & has_output & in_plan, ["unit", "variant", "latency_s"]]
    answers = outputs.drop_duplicates("unit", keep="last")
    scores = _standing_scores(table)
    stored = _read_stored(table, {"cost": answers.index, "judge_cost": scores.index})

    # Format 1 kept only an answer's time and a total of tokens. A model or a judge had made one call for it.
    models = model_variants(spec)
    first_times = answers["unit"].map(outputs.groupby("unit")["latency_s"].last())
    answered = _by_unit(answers, stored["cost"], spec, first_times, answers["variant"].isin(models))
    columns = [name for name, variant in spec["variants"].items() if variant.get("column")]
    answered.loc[answered["variant"].isin(columns), "latency_s"] = np.nan
    of_format_1 = scores["judged"] & ~scores.index.isin(stored["judge_cost"].index)
    judged = _by_unit(scores, stored["judge_cost"], spec, pd.Series(np.nan, scores.index), of_format_1)
    judged = judged[judged["calls"].notna()]
    return Costs(answered, judged, _price_sources(pd.concat(stored.values()), spec))


def _standing_scores(table: SweepTable) -> pd.DataFrame:
    """The records of the scores that count now. `judged` marks those in which a judge gave a grade."""
    spec, units = table.plan["spec"], table.units
    settings = spec.get("scorers") or {}

    def standing(numbers: np.ndarray, scorer: Any) -> pd.DataFrame:
        scores = table.records.loc[numbers, ["unit", "variant", "passed"]]
        is_judge = isinstance(scorer, dict) and scorer.get("type") == "judge"
        return scores.assign(judged=scores["passed"].notna() & is_judge)

    ended = units.index[units["state"] == State.TERMINAL].to_numpy()
    leading = standing(ended, next(iter(settings.values()), spec.get("scorer")))
    later = [
        standing(numbers[numbers >= 0], settings.get(detail["name"]))
        for detail, numbers in later_scores(table)
        if not detail["is_copy"]
    ]
    return pd.concat([leading, *later])


def _read_stored(table: SweepTable, wanted: dict[str, "pd.Index[int]"]) -> dict[str, pd.DataFrame]:
    """For each column, the stored costs of those records, by record: a row for each model, and one at least."""
    numbers, start = {column: np.sort(records) for column, records in wanted.items()}, 0
    parts = {column: [_rows(_STORED.empty_table(), np.array([], int))] for column in wanted}
    for batch in grouped(table.files.batches(list(wanted), table.paths)):
        for column, records in numbers.items():
            some = records[slice(*records.searchsorted([start, start + len(batch)]))]
            texts = batch[column].take(some - start)
            if texts.null_count < len(texts):
                parts[column].append(_rows(_parsed(texts.drop_null()), some[np.asarray(texts.is_valid())]))
        start += len(batch)
    return {column: pd.concat(frames) for column, frames in parts.items()}


def _parsed(texts: pa.Array) -> pa.Table:
    lines = "\n".join(texts.to_pylist()).encode()
    return pyarrow.json.read_json(
        pa.BufferReader(lines),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1),
        pyarrow.json.ParseOptions(explicit_schema=_STORED, unexpected_field_behavior="ignore"),
    )


def _rows(costs: pa.Table, records: np.ndarray) -> pd.DataFrame:
    models = costs["models"].combine_chunks()
    uses = pa.Table.from_struct_array(models.flatten()).to_pandas(use_threads=False)
    times = pd.DataFrame({"latency_s": costs["latency_s"].to_numpy()}, records)
    return times.join(uses.set_axis(records[pc.list_parent_indices(models).to_numpy()]))


def _by_unit(
    records: pd.DataFrame,
    uses: pd.DataFrame,
    spec: dict[str, Any],
    times: "pd.Series[float]",
    one_call: "pd.Series[bool]",
) -> pd.DataFrame:
    """Each unit's sums. `times` and `one_call` say what is known of a record that has no stored cost."""
    dollars = uses["dollars"].to_numpy(copy=True)
    for model, price in _prices(spec).items():
        counted = ((uses["model"] == model) & uses["input"].notna()).to_numpy()
        dollars[counted] = dollars_at(price, uses[counted])
    sums = uses[list(_SUMS)].rename(columns=_SUMS).assign(dollars=dollars).groupby(level=0).sum(skipna=False)
    sums = sums.assign(latency_s=uses["latency_s"].groupby(level=0).first()).reindex(records.index)
    sums["latency_s"] = sums["latency_s"].fillna(times)
    sums["calls"] = sums["calls"].mask(sums["calls"].isna() & one_call, 1)
    variants = records.drop_duplicates("unit").set_index("unit")["variant"]
    if records["unit"].is_unique:
        return sums.set_axis(variants.index).assign(variant=variants)
    called = sums[sums["calls"].notna()]
    return called.groupby(records["unit"]).sum(skipna=False).assign(variant=variants)


def _prices(spec: dict[str, Any]) -> dict[str, dict[str, float]]:
    return {
        model: {name: dollars for name, dollars in price.items() if dollars is not None}
        for model, price in spec.get("prices", {}).items()
    }


def _price_sources(uses: pd.DataFrame, spec: dict[str, Any]) -> list[PriceSource]:
    """Calls with no usage are left out, since no price would help them, and so are refusals that cost nothing."""
    counted = uses["input"] > 0
    source = uses["source"].mask(counted & uses["model"].isin(list(_prices(spec))), "sweep")
    rows = uses[["model"]].assign(source=source)[counted | source.notna()].drop_duplicates()
    return [
        PriceSource(model=r["model"], source=r["source"])
        for r in to_rows(rows.sort_values(["model", "source"]))
    ]


def _figures(rows: pd.DataFrame) -> Figures:
    metered = rows[rows["calls"].notna()]

    def summed(column: str) -> float | None:
        return float(metered[column].sum()) if len(metered) and metered[column].notna().all() else None

    def counted(column: str) -> int | None:
        return None if (total := summed(column)) is None else int(total)

    def latency_s(share: float) -> float | None:
        times = rows["latency_s"]
        return float(times.quantile(share)) if len(times) and times.notna().all() else None

    return Figures(
        calls=counted("calls"),
        input_tokens=counted("input_tokens"),
        cached_tokens=counted("cached_tokens"),
        output_tokens=counted("output_tokens"),
        dollars=None if (dollars := summed("dollars")) is None else round(dollars, 12),
        latency_s={"p50": latency_s(0.5), "p95": latency_s(0.95)},
    )
