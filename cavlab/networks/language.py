"""A small causal language model: DistilGPT2, or a declared stand-in that is trained in seconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from cavlab.extras import require
from cavlab.networks import hub

_END = "<|endoftext|>"


@dataclass(frozen=True, eq=False)
class Bed:
    """A frozen GPT-2 and its tokenizer. `missing` says why it is a stand-in."""

    name: str
    model: Any
    tokenizer: Any
    missing: str = ""


def load(corpus: Sequence[str]) -> Bed:
    """DistilGPT2; without the hub, a tiny GPT-2 that has read nothing but the sentences `corpus`.

    The tokenizer pads on the left, as `model.generate` needs.
    """
    require("text", "transformers")
    import transformers

    transformers.logging.disable_progress_bar()
    try:
        files = [hub.fetch(hub.DISTILGPT2, name) for name in hub.FILES[hub.DISTILGPT2]]
    except OSError as error:
        bed = Bed("Stand-in: tiny GPT-2 on template sentences", *_stand_in(corpus), str(error))
    else:
        folder = Path(files[0]).parent
        model = transformers.AutoModelForCausalLM.from_pretrained(folder)
        bed = Bed("DistilGPT2", model, transformers.AutoTokenizer.from_pretrained(folder))
    bed.tokenizer.pad_token, bed.tokenizer.padding_side = _END, "left"
    bed.model.generation_config.pad_token_id = bed.tokenizer.pad_token_id
    bed.model.eval().requires_grad_(False)
    return bed


def _stand_in(corpus: Sequence[str], steps: int = 300) -> tuple[Any, Any]:
    import tokenizers
    import transformers

    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator(corpus, 1000, special_tokens=[_END], show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(pieces.to_str()),
        eos_token=_END,
        pad_token=_END,
        model_input_names=["input_ids", "attention_mask"],
    )
    end = tokenizer.eos_token_id
    texts = tokenizer([text + _END for text in corpus], padding=True, return_tensors="pt")
    labels = texts["input_ids"].masked_fill(texts["attention_mask"] == 0, -100)
    # How the last word follows from earlier ones is slow to learn, so that word weighs more.
    weights = torch.ones(labels.shape)
    weights[range(len(corpus)), texts["attention_mask"].sum(1) - 3] = 30
    sizes: dict = {"n_embd": 32, "n_layer": 6, "n_head": 4, "initializer_range": 0.1}
    sizes |= {"vocab_size": len(tokenizer), "bos_token_id": end, "eos_token_id": end}
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes)).eval()
        optimiser = torch.optim.AdamW(model.parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, total_steps=steps)
        for rows in torch.randint(len(corpus), (steps, 32)):
            optimiser.zero_grad()
            logits = model(input_ids=texts["input_ids"][rows]).logits[:, :-1]
            losses = cross_entropy(logits.mT, labels[rows, 1:], reduction="none")
            (weights[rows, 1:] * losses).mean().backward()
            optimiser.step()
            schedule.step()
    model.zero_grad()
    return model, tokenizer
