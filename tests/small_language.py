"""A tiny GPT-2 with random weights, and texts for it."""

import torch
import transformers
from small_jobs import seeded

BLOCK, WIDTH, PAD = "transformer.h.0", 16, 49
TEXTS = [[3, 4, 5, 6, 7, 8, 9], [11, 12], [20, 21, 22, 23], [30], [5, 4, 3, 2, 1]]


def gpt2(kind="GPT2LMHeadModel", pad=PAD):
    sizes = {"vocab_size": 50, "n_positions": 600, "n_embd": WIDTH, "n_layer": 2, "n_head": 2}
    tokens = {"pad_token_id": pad, "bos_token_id": None, "eos_token_id": None}
    eager = {"attn_implementation": "eager"}  # the default of older releases fails in float64
    config = transformers.GPT2Config(**sizes, **tokens, **eager, initializer_range=0.3)
    return seeded(lambda: getattr(transformers, kind)(config)).double().eval()


def batch(side, texts=TEXTS):
    ids = torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, texts)], True, PAD, side)
    return {"input_ids": ids, "attention_mask": (ids != PAD).long()}


def unpadded(texts=TEXTS):
    return [{key: x[0] for key, x in batch("right", [text]).items()} for text in texts]


def by_hand(model, text, shift=0.0):
    """The block's output (tokens, features) and the last logits, for one text by itself."""
    kept = []

    def hook(module, args, output):
        kept.append(output[0] if isinstance(output, tuple) else output)
        return (kept[0] + shift, *output[1:]) if isinstance(output, tuple) else kept[0] + shift

    with model.get_submodule(BLOCK).register_forward_hook(hook):
        logits = model(input_ids=torch.tensor([text])).logits[0]
    return kept[0][0].detach(), logits[-1] if logits.ndim == 2 else logits
