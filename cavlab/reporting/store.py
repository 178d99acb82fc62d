"""CAVs in one safetensors file: numbers and JSON, nothing that runs when it is loaded."""

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from torch import nn

from cavlab.core.cav import CAV
from cavlab.reporting.cavset import CAVSet

FORMAT, VERSION = "cavlab.cavs", 2
# Version 1 has the first three.
_FIELDS = ("threshold", "method", "lam", "n_concept", "n_random", "options")


def save_cavs(
    cavs: Mapping[tuple[str, str], Any],
    path: str | os.PathLike,
    *,
    model: nn.Module | None = None,
    pool: str | None = None,
) -> None:
    """Write CAVs to `path`. An earlier file there is replaced whole or not at all.

    cavs: `report.cavs`, or your own as `{(concept, layer): CAV or vector}`. With your own, give
    the `pool` that they were fitted to, and their `model`, so that another one can be refused.
    """
    if not isinstance(cavs, CAVSet):
        cavs = CAVSet.of(cavs, model, pool)
    elif model is not None or pool not in (None, cavs.pool):
        raise ValueError("These CAVs know their model and their pooling. Leave both out.")
    path = Path(path).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save '{path}': there is no folder '{path.parent}'.")
    entries = [
        {"concept": name, "layer": layer} | {field: getattr(cav, field) for field in _FIELDS}
        for (name, layer), cav in cavs.items()
    ]
    description = json.dumps(
        {"cavs": entries, "shapes": cavs.shapes, "pool": cavs.pool, "weights": cavs.weights}
    )
    vectors = [cav.vector for cav in cavs.values()]
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "description": description,
        "sha256": _checksum(description, vectors),
    }
    content = safetensors.numpy.save({str(i): v for i, v in enumerate(vectors)}, metadata)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        with open(draft := Path(scratch, path.name), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        os.replace(draft, path)


def load_cavs(path: str | os.PathLike) -> CAVSet:
    """The CAVs that `save_cavs` wrote. `.score(model, inputs, target=k)` puts them to use."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file '{path}'.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ValueError(f"'{path}' is not a file of CAVs.")
            if metadata["version"] not in ("1", "2"):
                raise ValueError(
                    f"'{path}' has format version {metadata['version']}, and this cavlab reads "
                    "versions 1 and 2. Load it with a newer cavlab."
                )
            vectors = [file.get_tensor(str(i)) for i in range(len(file.keys()))]
        intact = _checksum(metadata["description"], vectors) == metadata["sha256"]
    except (safetensors.SafetensorError, KeyError) as error:
        raise ValueError(f"'{path}' is damaged, or not a file of CAVs: {error}") from error
    if not intact:
        raise ValueError(f"'{path}' is damaged: its checksum does not match.")
    saved = json.loads(metadata["description"])
    cavs = {
        (entry["concept"], entry["layer"]): CAV(v, **{k: entry[k] for k in _FIELDS if k in entry})
        for entry, v in zip(saved["cavs"], vectors, strict=True)
    }
    shapes = {layer: tuple(shape) for layer, shape in saved["shapes"].items()}
    weights = saved["weights"]
    if isinstance(weights, str):  # version 1 has a checksum of the parameters alone
        weights = {"parameters": int(weights, 16)}
    return CAVSet(cavs, shapes, saved["pool"], weights)


def _checksum(description: str, vectors: list[np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for vector in vectors:
        digest.update(vector.astype("<f8").tobytes())
    return digest.hexdigest()
