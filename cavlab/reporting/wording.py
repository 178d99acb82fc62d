"""A report in words: its notes, its table as people read it, LaTeX, and a methods paragraph."""

import math
from typing import Any

import pandas as pd

from cavlab.reporting.cavset import CAVSet
from cavlab.reporting.tally import Slopes

_ENCODING_LEVEL = 0.05
_LONE_OUTPUT = "the only output (in a binary classifier, it counts for class 1 and against class 0)"
_METHODS = {
    "pattern": "differences of means (PatternCAV)",
    "fast": "differences from the overall mean (FastCAV)",
    "ridge": "the weights of ridge regressions",
    "svm": "the weights of linear support vector machines",
    "logistic": "the weights of logistic regressions",
    "lasso": "the weights of lasso regressions",
}
_NAMED_IN_LATEX = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum"}
_NAMED_IN_LATEX |= {"<": "less", ">": "greater", "|": "bar"}
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"\\text{name}{{}}" for sign, name in _NAMED_IN_LATEX.items()}
    | {"\n": " "}
)


def notes(row: dict[str, Any], method: str, slopes: Slopes, reused: int) -> str:
    """The cautions for one row of the table, a line each; empty when there are none."""
    # The encoding test looks at the means alone, and other methods can see more than that.
    sees_more = method not in ("pattern", "fast") and row["accuracy_low"] > 0.6
    said = []
    if row["encoding_pvalue"] > _ENCODING_LEVEL and not sees_more:
        said.append("No evidence that the layer encodes the concept: the CAV may be mere noise.")
    if slopes.alike:
        said.append("All inputs share one gradient direction, so the score can only be 0 or 1.")
    if zeros := slopes.zeros:
        said.append(
            f"{zeros} of {row['n_inputs']} inputs have a zero gradient, which is not positive."
        )
    if reused:
        said.append(f"{reused} of the inputs are also examples; the test takes them for others.")
    return "\n".join(said)


def summary(
    table: pd.DataFrame, alpha: float, relative: bool, lone_output: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The table as people read it, and the lines that go under it."""
    said = list(dict.fromkeys(x for note in table["note"] for x in note.splitlines()))

    def interval(row: dict, column: str, form: str) -> str:
        value, low, high = (format(row[column + end], form) for end in ("", "_low", "_high"))
        return f"{value} [{low}, {high}]"

    # The same decimals in every row, with three figures for the largest.
    largest = table[["sensitivity_low", "sensitivity_high"]].abs().to_numpy().max()
    decimals = max(2 - math.floor(math.log10(largest or 1)), 0)

    def verdict(row: dict) -> str:
        moves = ("raises" if row["sensitivity"] > 0 else "lowers") + " the output" * lone_output
        return moves if row["significant"] else "no evidence"

    shown = pd.DataFrame(
        {
            "class": row["target"],
            "concept": row["concept"],
            "layer": row["layer"],
            "score": interval(row, "score", ".2f"),
            "sensitivity": interval(row, "sensitivity", f"+.{decimals}f"),
            "p": f"{row['pvalue']:.2g}",
            "verdict": verdict(row),
            "accuracy": interval(row, "accuracy", ".2f"),
            "units": row["units"],
            "note": ", ".join(str(said.index(x) + 1) for x in row["note"].splitlines()),
        }
        for row in table.to_dict("records")
    )
    targets = table["target"].unique()
    subject = _LONE_OUTPUT if lone_output else f"the logit of class {', '.join(map(str, targets))}"
    key = (
        f"Verdicts on {subject} are corrected for {len(shown)} tests (Holm, {alpha:g}). Brackets "
        "are 90% intervals. Units are independent examples: a pair or a group counts once."
        + " Each concept is set against the others."
        * relative
    )
    unused = ["class"] * (len(targets) == 1) + ["note"] * (not said)
    return shown.drop(columns=unused), [key, *(f"{i}. {x}" for i, x in enumerate(said, start=1))]


def latex(shown: pd.DataFrame, lines: list[str]) -> str:
    """A table environment in which every name stays text."""

    def row(cells: Any) -> str:  # braces, or a leading [ or * would be read as part of the \\
        return " & ".join(f"{{{str(cell).translate(_LATEX)}}}" for cell in cells) + r" \\"

    head = [r"\begin{table}", r"\centering\scriptsize\setlength{\tabcolsep}{3pt}"]
    head += [rf"\begin{{tabular}}{{{'l' * shown.shape[1]}}}", r"\toprule", row(shown), r"\midrule"]
    caption = rf"\caption{{{' '.join(lines).translate(_LATEX)}}}"
    foot = [r"\bottomrule", r"\end{tabular}", caption, r"\end{table}"]
    return "\n".join([*head, *map(row, shown.itertuples(index=False)), *foot])


def methods(table: pd.DataFrame, cavs: CAVSet, alpha: float, relative: bool) -> str:
    """How the CAVs were fitted, scored and tested."""

    def span(values: Any, form: str = ",") -> str:
        return " to ".join(dict.fromkeys(format(x, form) for x in (min(values), max(values))))

    first = next(iter(cavs.values()))
    options = [f"{name} = {value}" for name, value in first.options.items()]
    options += [f"lambda = {span([x.lam for x in cavs.values()], '.3g')}"] if first.lam else []
    how = _METHODS[first.method] + f" ({', '.join(options)})" * bool(options)
    taken = "read at the {} token" if cavs.pool in ("first", "last") else "averaged over {}"
    pooling = taken.format(cavs.pool) if cavs.pool else "flattened"
    rivals = "of the other concepts" if relative else "non-concept examples"
    return (
        f"Concept activation vectors were {how} at {', '.join(cavs.shapes)}, {pooling}, from "
        f"{span(table['n_concept'])} examples of each concept and {span(table['n_random'])} "
        f"{rivals}, which made {span(table['units'])} independent units. TCAV scores and mean "
        f"sensitivities were taken over {span(table['n_inputs'])} inputs of each class. The mean "
        "sensitivity was tested by a two-sided studentised bootstrap over units and inputs, with "
        f"Holm's correction for {len(table)} tests at level {alpha:g}, and accuracy was estimated "
        "by leaving units out."
    )
