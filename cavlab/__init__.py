"""Concept activation vectors as random vectors: fit them, predict them, test them, attack them.

Rows are examples. `concept` and `random` are keyword-only, since swapping them flips every sign.
"""

from importlib import import_module
from typing import Any

from cavlab.core.attack import Attack, ImpossiblePattern, attack_cav, choose_negatives
from cavlab.core.cav import CAV, cav_from_vector, cosine
from cavlab.core.fit import (
    fast_cav,
    fit_cav,
    lasso_cav,
    logistic_cav,
    pattern_cav,
    relative_cavs,
    ridge_cav,
    ridge_path,
    svm_cav,
)
from cavlab.core.moments import Moments
from cavlab.core.predict import Prediction, cav_distribution, predict_accuracy
from cavlab.core.ridge_theory import ridge_fixed_point
from cavlab.core.scores import GaussianScores, score_distribution, variance_terms
from cavlab.core.simulate import held_out_accuracy, sampler_from, simulate_accuracy, simulate_cavs
from cavlab.core.tcav import sensitivities, tcav_distribution, tcav_score
from cavlab.evidence.audit import Audit, audit_cav
from cavlab.evidence.estimate import Estimate, estimate_accuracy, estimate_ridge_path
from cavlab.evidence.forecast import Forecast, forecast_accuracy
from cavlab.evidence.significance import (
    Sensitivity,
    Significance,
    adjust_pvalues,
    difference_test,
    encoding_test,
    sensitivity_test,
)
from cavlab.sparsity.encoders import (
    Encoder,
    cav_bank,
    nmf_encoder,
    pca_encoder,
    reconstruction_error,
)
from cavlab.sparsity.metrics import Sparsity, SparsityRatio, active_concepts, active_fraction

__version__ = "0.2.0"

# Loaded on first use, so that `import cavlab` needs neither torch nor matplotlib.
_NEED_TORCH = {
    "activations": "cavlab.models.layers",
    "gradients": "cavlab.models.layers",
    "concept_map": "cavlab.models.layers",
    "next_token": "cavlab.models.texts",
    "steer": "cavlab.models.editing",
    "erase": "cavlab.models.editing",
    "sparse_autoencoder": "cavlab.sparsity.autoencoder",
    "explain": "cavlab.reporting.explain",
    "Report": "cavlab.reporting.report",
    "CAVSet": "cavlab.reporting.cavset",
    "save_cavs": "cavlab.reporting.store",
    "load_cavs": "cavlab.reporting.store",
}

__all__ = [
    "CAV", "pattern_cav", "fast_cav", "ridge_cav", "ridge_path", "svm_cav", "logistic_cav",
    "lasso_cav", "fit_cav", "relative_cavs", "cav_from_vector", "cosine",
    "Moments", "GaussianScores", "score_distribution", "variance_terms", "cav_distribution",
    "ridge_fixed_point", "predict_accuracy", "Prediction",
    "simulate_cavs", "simulate_accuracy", "held_out_accuracy", "sampler_from",
    "estimate_accuracy", "estimate_ridge_path", "Estimate", "forecast_accuracy", "Forecast",
    "sensitivities", "tcav_score", "tcav_distribution",
    "sensitivity_test", "difference_test", "encoding_test", "Significance", "Sensitivity",
    "adjust_pvalues",
    "attack_cav", "choose_negatives", "Attack", "ImpossiblePattern", "audit_cav", "Audit",
    "Encoder", "cav_bank", "pca_encoder", "nmf_encoder", "reconstruction_error",
    "active_concepts", "active_fraction", "Sparsity", "SparsityRatio",
    *_NEED_TORCH,
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _NEED_TORCH:
        raise AttributeError(f"module 'cavlab' has no attribute {name!r}")
    return getattr(import_module(_NEED_TORCH[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_NEED_TORCH})
