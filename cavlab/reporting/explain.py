"""From a model and examples to a report (chapter 13)."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import pandas as pd
from torch import nn

from cavlab.core.fit import check_method
from cavlab.core.groups import Ids
from cavlab.evidence.significance import PERMUTATIONS, adjust_pvalues
from cavlab.models.borrowing import weights_digest
from cavlab.models.examples import Transform
from cavlab.models.layers import BATCH_SIZE
from cavlab.models.outputs import Target
from cavlab.models.tap import Tap
from cavlab.reporting.cavset import CAVSet
from cavlab.reporting.classes import inputs_by_class
from cavlab.reporting.collect import Collection
from cavlab.reporting.limits import check_room
from cavlab.reporting.report import Report
from cavlab.reporting.rows import COLUMNS, Probe, input_ids
from cavlab.reporting.tally import Tally, progress, started


def explain(
    model: nn.Module,
    *,
    layers: str | Sequence[str],
    concepts: Mapping[str, Any],
    random: Any = None,
    inputs: Any,
    target: Target | Sequence[Target] | None = None,
    transform: Transform | None = None,
    pool: str | None = None,
    relative: bool = False,
    method: str = "pattern",
    options: Mapping[str, Any] | None = None,
    concept_groups: Mapping[str, Ids] | None = None,
    random_groups: Ids = None,
    input_groups: Ids | Mapping[int, Ids] = None,
    alpha: float = 0.05,
    batch_size: int = BATCH_SIZE,
    memory_gb: float = 8,
    seed: int = 0,
) -> Report:
    """Fit a CAV for each concept and layer, and test whether the class is sensitive to it.

    concepts: examples by name. random: one pool of non-concept examples. inputs: inputs of the
    class `target`, or `{class: inputs}`. Examples are a tensor, array, dict of tensors, dataset,
    loader, list or folder of images; `transform` turns an image or a text into the model's input.
    pool: as for `activations`. target: as for `gradients`, or a list. relative: set each concept
    against the other concepts, not against `random`. method, options: as for `fit_cav`.
    concept_groups, random_groups, input_groups: an id per example, arranged like the examples, for
    groups that the activations do not reveal. An id in a concept and in its rivals is a pair.
    Examples that have ids are not searched for copies of each other.
    alpha: the chance allowed of any false finding in the whole report.
    memory_gb: the most that the examples' activations and the work on them may take at once.
    """
    layers, options = [layers] if isinstance(layers, str) else list(layers), options or {}
    check_method(method, options.get("lam"))
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, but is {alpha}.")
    sets = Collection(concepts, random, relative, transform, concept_groups, random_groups)
    check_room(sets.counts, [], method, memory_gb)
    jobs = inputs_by_class(inputs, target, transform)

    with Tap(model, layers, pool) as tap:
        streams = [started(tap.read(x, batch_size, [*classes.values()])) for x, classes in jobs]
        sets.read(tap, batch_size, method, memory_gb)
        keys = progress("Fitting CAVs", [*product(concepts, layers)])
        probes = {key: Probe(sets, key, method, options, seed) for key in keys}
        cavs = {key: probe.cav for key, probe in probes.items()}
        noises = {key: probe.noise for key, probe in probes.items()}
        tallies: dict[int | str, Tally] = {}
        for (examples, classes), stream in zip(jobs, streams, strict=True):
            tallies |= dict.fromkeys(classes, Tally(examples, classes, stream, cavs, noises))

    # Holm compares the smallest p-value with alpha / tests; the floor lies well below that.
    tests = [*product(tallies, probes)]
    permutations = max(PERMUTATIONS, math.ceil(4 * len(tests) / alpha))
    ids = {k: input_ids(tally, k, input_groups) for k, tally in tallies.items()}
    rows = (probes[key].row(tallies[k], k, ids[k], permutations) for k, key in tests)
    table = pd.DataFrame([*progress("Testing", rows, len(tests))], columns=COLUMNS)
    table["pvalue_adjusted"] = adjust_pvalues(table["pvalue"])
    table["significant"] = table["pvalue_adjusted"] <= alpha
    kept = CAVSet(cavs, tap.shapes, pool, weights_digest(model))
    rankings = {(*key, k): tallies[k].rankings[key] for k, key in tests}
    return Report(table, kept, alpha, relative, seed, rankings, tap.lone_output)
