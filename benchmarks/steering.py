"""cavlab against the steering-vectors package, on DistilGPT2 and the same pairs.

    .venv/bin/pip install --no-deps steering-vectors
    .venv/bin/python benchmarks/steering.py

Without --no-deps it would replace transformers by an older version.
"""

import itertools
import time
from collections.abc import Callable
from statistics import median

import numpy as np
import torch
from steering_vectors import train_steering_vector

import cavlab
from cavlab.networks import language

BLOCK, STRENGTH, REPEATS = 4, 2.0, 5
LAYER = f"transformer.h.{BLOCK}"
FORMS = ["The {} was {}", "What a {1} {0}. It was", "I found the {} {}. Overall, it was"]
FORMS += ["They all told me that the {} would be {}, and it is"]
NOUNS = ["film", "meal", "hotel", "book", "concert", "trip", "lecture", "garden"]
WORDS = [("lovely", "horrid"), ("superb", "lousy"), ("charming", "nasty"), ("fine", "tedious")]
PAIRS = [
    (form.format(noun, good), form.format(noun, bad))
    for noun, (good, bad), form in itertools.product(NOUNS, WORDS, FORMS)
]


def compare(title: str, jobs: dict[str, Callable[[], object]]) -> list[object]:
    """Print each job's median time over rounds in which they take turns. Gives their results."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(REPEATS):
        results = []
        for name, job in jobs.items():
            start = time.process_time()
            results.append(job())
            seconds[name].append(time.process_time() - start)
    print(title, *(f"{name} {median(each):.2f} s" for name, each in seconds.items()), sep=" | ")
    return results


def main() -> None:
    torch.set_num_threads(1)
    bed = language.load(["no stand-in is timed"])
    if bed.missing:
        raise SystemExit(bed.missing)
    model, tokenizer = bed.model, bed.tokenizer
    tokenizer.padding_side = "right"  # steering-vectors would let left padding shift positions

    def ours(pairs: list[tuple[str, str]]) -> cavlab.CAV:
        texts, n = [text for side in zip(*pairs, strict=True) for text in side], len(pairs)
        rows = cavlab.activations(model, texts, LAYER, pool="last", transform=tokenizer)
        ids = {"concept_groups": range(n), "random_groups": range(n)}
        return cavlab.pattern_cav(concept=rows[:n], random=rows[n:], **ids)

    for pairs in PAIRS[:16], PAIRS[:44]:

        def theirs(size: int, pairs: list = pairs) -> object:
            return train_steering_vector(model, tokenizer, pairs, [BLOCK], batch_size=size)

        jobs = {"cavlab": lambda pairs=pairs: ours(pairs), "theirs": lambda: theirs(1)}
        cav, vector, _ = compare(f"{len(pairs)} pairs", jobs | {"in batches": lambda: theirs(32)})
        gap = np.abs(cav.vector - vector.layer_activations[BLOCK].numpy()).max()
        print(f"  largest difference {gap:.1e}, in a vector of {np.linalg.norm(cav.vector):.0f}")

    prompt = tokenizer("I think this restaurant is", return_tensors="pt")

    def written(steering: object) -> torch.Tensor:
        with steering:
            options = {"output_logits": True, "return_dict_in_generate": True}
            return torch.cat(model.generate(**prompt, max_new_tokens=30, **options).logits)

    first, second = compare(
        "30 steered tokens",
        {
            "cavlab": lambda: written(cavlab.steer(model, LAYER, cav, strength=STRENGTH)),
            "theirs": lambda: written(vector.apply(model, multiplier=STRENGTH)),
        },
    )
    print(f"  largest difference of a logit {(first - second).abs().max():.1e}")


if __name__ == "__main__":
    main()
