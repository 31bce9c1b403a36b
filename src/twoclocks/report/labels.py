"""What the reports say of a person's labels. Each function gives nothing for a summary without them."""

from twoclocks.ledger.sweeps import unit_name
from twoclocks.report.wording import Table, points
from twoclocks.results.label_types import Agreement
from twoclocks.results.summary_types import Summary
from twoclocks.text import count, percent, span

DISAGREEMENTS_SHOWN = 20


def _kappa(agreement: Agreement) -> str:
    return "-" if agreement["kappa"] is None else f"{agreement['kappa']:.2f}"


def label_lines(summary: Summary) -> list[str]:
    if (check := summary.get("labels")) is None:
        return []
    lines = list(check["notes"])
    if check["labels"]:
        lines.insert(
            0,
            f"The scorer {check['scorer']} agrees with {check['agreed']:,} of {count(check['labels'], 'label')} "
            f"({percent(check['agreement'])}, kappa {_kappa(check)}). It passed {check['only_judge_passed']:,} "
            f"that the labels fail, and failed {check['only_label_passed']:,} that they pass.",
        )
    for comparison in summary["comparisons"]:
        if lead := comparison.get("corrected"):
            lines.append(
                f"Corrected by the labels, {comparison['candidate']} against {comparison['baseline']}: "
                f"{points(lead['difference'])} points (95% interval {' to '.join(map(points, lead['interval']))})."
            )
    if check["random_sample"] and (summary["comparisons"] or "gate" in summary):
        lines.append("Verdicts and gates go by the scorer's own grades.")
    return lines


def label_tables(summary: Summary) -> list[Table]:
    if (check := summary.get("labels")) is None:
        return []
    header, rows = ["variant", "labels", "agreed", "kappa", "scorer's rate"], []
    for name, own in check["variants"].items():
        variant = summary["variants"][name]
        rate, corrected = variant["scorers"][check["scorer"]]["pass_rate"], variant.get("corrected")
        rows.append([name, f"{own['labels']:,}", percent(own["agreement"]), _kappa(own), percent(rate)])
        if check["random_sample"]:
            rows[-1] += (
                [percent(corrected["pass_rate"]), span(corrected["interval"])] if corrected else ["-", "-"]
            )
    header += ["corrected rate", "95% interval"] * check["random_sample"]
    shown, words = check["disagreements"][:DISAGREEMENTS_SHOWN], {True: "passed", False: "failed"}
    some = f" ({len(shown)} of {len(check['disagreements']):,})" if shown != check["disagreements"] else ""
    differing = [
        [unit_name(d["case_id"], d["variant"], d["repeat"]), words[d["judge"]], words[d["label"]]]
        for d in shown
    ]
    tables = [
        Table("Against the labels", header, rows),
        Table("Disagreements", [f"disagreement{some}", "scorer", "label"], differing),
    ]
    return [table for table in tables if table.rows]


def label_properties(summary: Summary, name: str) -> dict[str, str]:
    """One variant's figures, for JUnit."""
    if (check := summary.get("labels")) is None:
        return {}
    own = check["variants"][name]
    figures = {"labels": own["labels"], "agreement": own["agreement"], "kappa": own["kappa"]}
    if corrected := summary["variants"][name].get("corrected"):
        low, high = corrected["interval"]
        figures |= {
            "corrected_pass_rate": corrected["pass_rate"],
            "corrected_low": low,
            "corrected_high": high,
        }
    return {figure: f"{value:g}" for figure, value in figures.items() if value is not None}


def unit_labels(summary: Summary) -> dict[tuple[str, str, int], bool]:
    """Each label, by its case id, variant and repeat."""
    marks = summary["labels"]["marks"] if "labels" in summary else []
    return {(case_id, variant, repeat): passed for case_id, variant, repeat, passed in marks}
