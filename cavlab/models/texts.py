"""Texts of unequal length in one batch, each read as if it were alone."""

import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from cavlab.models.outputs import Target, logits_of, map_tensors, tensors_in

MASK = "attention_mask"
_FREE_PADDING = 512  # tokens, which cost about as much as one more pass

Text = dict[str, torch.Tensor]


def is_text(value: Any) -> bool:
    """Whether an input has a mask with a real token, and a row per token in every other entry."""
    if not isinstance(value, dict) or getattr(value.get(MASK), "ndim", 0) != 1:
        return False
    lengths = {getattr(x, "shape", ())[:1] for x in value.values()}
    return len(lengths) == 1 and "decoder_input_ids" not in value and bool(value[MASK].any())


def trimmed(text: Text) -> Text:
    """Without the padding at either end."""
    real = text[MASK].nonzero()
    return {key: x[real[0] : real[-1] + 1] for key, x in text.items()}


def padded(texts: list[Text], model: torch.nn.Module) -> Text:
    """One batch, padded on the right: there padding moves no token from its position."""
    filler = {"input_ids": getattr(getattr(model, "config", None), "pad_token_id", None) or 0}
    texts = [*map(trimmed, texts)]
    return {
        key: pad_sequence([text[key] for text in texts], True, filler.get(key, 0))
        for key in texts[0]
    }


def similar_lengths(texts: list[Text]) -> Iterator[slice]:
    """Runs of texts to pad together, so that one long text does not make all of them long."""
    start, lengths = 0, [int(text[MASK].count_nonzero()) for text in texts]
    for end in range(1, len(texts)):
        run = lengths[start : end + 1]
        if len(run) * max(run) > 2 * sum(run) + _FREE_PADDING:
            yield slice(start, end)
            start = end
    yield slice(start, None)


def mask_of(inputs: Any, pool: str | None) -> torch.Tensor | None:
    """Which tokens of a batch are real, if it says so."""
    masks = [key for key in inputs if "mask" in key] if isinstance(inputs, dict) else []
    if masks and MASK not in masks and pool not in (None, "space"):
        raise ValueError(
            f"It is unclear which tokens {masks} marks. pool='{pool}' reads 'attention_mask', "
            "which is 1 at real tokens and 0 at padding."
        )
    return inputs[MASK] if MASK in masks else None


def check_padding_unread(gradient: torch.Tensor, mask: torch.Tensor) -> None:
    """Refuse a target that depends on the padding after a text."""
    after = mask.flip(-1).cumsum(-1).flip(-1) == 0
    if gradient.ndim == 3 and gradient.shape[:2] == mask.shape and gradient[after].any():
        raise ValueError(
            "target depends on the padding after a text. For the last real token, use "
            "output.logits[:, -1]; or pass a list of texts, with the tokenizer as transform."
        )


def logits_alone(output: Any, inputs: Any, target: Target, size: int) -> torch.Tensor:
    """`logits_of` a batch, in which a function as target sees each text without its padding."""
    if callable(target) and (alone := _one_by_one(output, inputs)):
        return torch.cat([logits_of(each, target, 1) for each in alone])
    return logits_of(output, target, size)


def _one_by_one(output: Any, inputs: Any) -> list[Any]:
    """If a model's output holds padding, each text's own output without it. Otherwise nothing."""
    named = inputs if isinstance(inputs, dict) else {}
    mask = named.get(f"decoder_{MASK}" if "decoder_input_ids" in named else MASK)

    def has_tokens(x: torch.Tensor) -> bool:
        return mask is not None and x.ndim == 3 and x.shape[:2] == mask.shape

    if mask is None or mask.all() or not any(map(has_tokens, tensors_in(output))):
        return []
    rows = {id(x): x.split(1) for x in tensors_in(output) if x.shape[:1] == mask.shape[:1]}

    def own(i: int, real: torch.Tensor) -> Any:
        def cut(x: torch.Tensor) -> torch.Tensor:
            row = rows[id(x)][i] if id(x) in rows else x
            return row[:, real.to(x.device)] if has_tokens(x) else row

        return map_tensors(output, cut)

    return [own(i, real) for i, real in enumerate(mask != 0)]


def next_token(token: int, rival: int | None = None) -> Callable[[Any], torch.Tensor]:
    """A `target` for a causal language model: the logit of `token` after the last real token.

    With `rival`, that logit less the rival's. Both are ids in the model's vocabulary.
    """
    try:
        ids = [operator.index(each) for each in ([token] if rival is None else [token, rival])]
    except TypeError as error:
        raise TypeError(
            f"next_token takes the id of one token, or of two, but got {token!r} and {rival!r}. "
            "tokenizer.encode(' word') lists the ids of a word."
        ) from error

    def target(output: Any) -> torch.Tensor:
        named = output.get("logits") if isinstance(output, Mapping) else output
        logits = next(tensors_in(getattr(output, "logits", named)), torch.empty(0))
        if logits.ndim != 3 or not all(0 <= each < logits.shape[2] for each in ids):
            raise ValueError(
                f"The next tokens {ids} need logits of shape (texts, tokens, vocabulary) that "
                f"include them, but the model's logits have shape {tuple(logits.shape)}."
            )
        chosen = logits[:, -1, ids]
        return chosen[:, 0] - chosen[:, 1:].sum(1)

    target.__name__ = " - ".join(f"token {each}" for each in ids)
    return target
