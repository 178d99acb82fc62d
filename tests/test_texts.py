"""A text gives what it would give alone, whatever its neighbours and its padding."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from small_jobs import seeded
from small_language import BLOCK, PAD, TEXTS, WIDTH, batch, by_hand, gpt2, unpadded
from torch import nn

import cavlab

every_form = pytest.mark.parametrize(
    "texts", [batch("left"), batch("right"), unpadded()], ids=["left", "right", "list"]
)
WHERE = {"first": slice(1), "last": slice(-1, None), "tokens": slice(None)}


def true_gradients(model, target, where=slice(None)):  # noqa: B008
    rows = []
    for text in TEXTS:
        shift = torch.zeros(len(text), WIDTH, dtype=torch.float64, requires_grad=True)
        (slope,) = torch.autograd.grad(target(by_hand(model, text, shift)[1]), shift)
        rows.append(slope[where].sum(0))
    return torch.stack(rows)


def passes(model):
    shapes = []
    model.register_forward_pre_hook(
        lambda module, args, named: shapes.append(named["input_ids"].shape), with_kwargs=True
    )
    return shapes


@every_form
@pytest.mark.parametrize("pool", WHERE)
def test_activations_and_gradients_are_those_of_each_text_alone(texts, pool):
    model = gpt2()
    alone = torch.stack([by_hand(model, text)[0][WHERE[pool]].mean(0) for text in TEXTS])
    assert_allclose(cavlab.activations(model, texts, BLOCK, pool=pool), alone, atol=1e-9)
    found = cavlab.gradients(model, texts, BLOCK, pool=pool, target=7)
    assert_allclose(found, true_gradients(model, lambda z: z[7], WHERE[pool]), atol=1e-9)


@every_form
@pytest.mark.parametrize(
    "target", [cavlab.next_token(7, 9), lambda out: out.logits[:, -1, 7] - out["logits"][:, -1, 9]]
)
def test_a_difference_of_two_tokens_is_read_at_the_last_real_token(texts, target):
    model = gpt2()
    found = cavlab.gradients(model, texts, BLOCK, pool="tokens", target=target)
    assert_allclose(found, true_gradients(model, lambda z: z[7] - z[9]), atol=1e-9)


def test_a_target_that_is_tied_to_the_padding_is_told_what_to_do():
    with pytest.raises(ValueError, match=r"logits\[:, -1\] is the last real token"):
        cavlab.gradients(gpt2(), batch("left"), BLOCK, target=lambda out: out.logits[:, 6, 7])


@pytest.mark.parametrize("pad", [PAD, None])
def test_a_classifier_that_looks_for_its_pad_token_reads_the_right_one(pad):
    model = gpt2("GPT2ForSequenceClassification", pad)  # without one it takes no batch
    found = cavlab.gradients(
        model, unpadded(), BLOCK, pool="tokens", target=1, batch_size=32 if pad else 1
    )
    assert_allclose(found, true_gradients(model, lambda z: z[1]), atol=1e-9)


def test_attention_maps_in_the_output_do_not_change_how_texts_are_read():
    model = gpt2()
    model.config.output_attentions = True
    rows = cavlab.activations(model, batch("left"), BLOCK, pool="last")
    assert_allclose(rows, [by_hand(model, text)[0][-1] for text in TEXTS], atol=1e-9)
    with pytest.raises(ValueError, match="depends on the padding"):
        cavlab.gradients(model, unpadded(), BLOCK, target=lambda x: x.attentions[1][:, 0, -1, 0])


@pytest.mark.parametrize("heads", [1, 2, 4])  # also as many as a trial has tokens
def test_an_output_of_four_axes_with_a_row_per_token_is_read_at_the_last_real_one(heads):
    def add_heads(model, args, keywords, output):
        masked = output.logits[..., :8] * keywords["attention_mask"][..., None]
        return {"logits": output.logits, "heads": masked.unflatten(-1, (heads, -1))}

    model = gpt2()
    model.register_forward_hook(add_heads, with_kwargs=True)
    found = cavlab.gradients(
        model, unpadded(), BLOCK, pool="tokens", target=lambda x: x["heads"][:, -1, 0, 1]
    )
    assert_allclose(found, true_gradients(gpt2(), lambda z: z[1]), atol=1e-9)


def test_texts_of_unequal_length_share_passes_but_one_long_text_does_not_swell_them():
    model, rng = gpt2(), np.random.default_rng(0)
    texts = [rng.integers(PAD, size=3 + i % 9).tolist() for i in range(88)]
    shapes = passes(model)
    cavlab.activations(model, unpadded(texts), BLOCK, pool="last")
    assert [n for n, _ in shapes if n > 2] == [32, 32, 24] and len(shapes) <= 10

    texts[40] = rng.integers(PAD, size=500).tolist()
    shapes.clear()
    rows = cavlab.activations(model, unpadded(texts), BLOCK, pool="last")
    assert sum(n * length for n, length in shapes) < 3 * sum(map(len, texts))
    assert_allclose(rows[40], by_hand(model, texts[40])[0][-1], atol=1e-9)


def test_activations_skip_the_vocabulary_but_a_layer_that_runs_twice_is_still_noticed():
    model, sizes = gpt2(), []
    model.lm_head.register_forward_hook(lambda module, args, output: sizes.append(len(output)))
    cavlab.activations(model, unpadded(), BLOCK, pool="last")
    assert max(sizes) < len(TEXTS)
    model.transformer.h[1].ln_1 = model.transformer.h[0].ln_1
    with pytest.raises(ValueError, match="runs 2 times"):
        cavlab.activations(model, unpadded(), f"{BLOCK}.ln_1", pool="last")


class Careless(nn.Module):
    """Is given a mask, and lets padding into what `head` makes of its tokens all the same."""

    def __init__(self, head):
        super().__init__()
        self.embedding, self.head = seeded(lambda: nn.Embedding(50, 4)).double(), head

    def forward(self, input_ids, attention_mask):
        return self.head(self.embedding(input_ids).tanh())


@pytest.mark.parametrize(
    ("head", "target"),
    [
        (lambda x: x.mean(1), 0),
        (lambda x: x[..., 0], lambda scores: scores[:, -1]),
        (lambda x: SimpleNamespace(logits=x), cavlab.next_token(0)),
    ],
)
def test_no_padding_is_added_where_it_could_be_read(head, target):
    model, options = Careless(head), {"layer": "embedding", "pool": "tokens", "target": target}
    alone = [cavlab.gradients(model, [text], **options)[0] for text in unpadded()]
    assert_allclose(cavlab.gradients(model, unpadded(), **options), alone)
    if callable(target):
        with pytest.raises(ValueError, match="depends on the padding"):
            cavlab.gradients(model, batch("right"), **options)


def test_a_report_on_next_tokens_names_them_and_its_pooling():
    rng = np.random.default_rng(0)
    concept, random, inputs = (
        unpadded([rng.integers(low, low + 20, size=2 + i % 5).tolist() for i in range(12)])
        for low in (0, 20, 10)
    )
    report = cavlab.explain(
        gpt2(),
        layers=BLOCK,
        concepts={"low": concept},
        random=random,
        inputs=inputs,
        target=[7, 9, cavlab.next_token(7, 9)],
        pool="last",
    )
    assert list(report.table.target) == [7, 9, "token 7 - token 9"]
    first, second, difference = report.table.sensitivity
    assert difference == pytest.approx(first - second) and "the last token" in report.methods()


def test_what_is_no_token_is_refused_by_name():
    with pytest.raises(TypeError, match="id of one token"):
        cavlab.next_token([1, 2])
    for token in 50, -1:
        with pytest.raises(ValueError, match=rf"next tokens \[{token}\]"):
            cavlab.gradients(gpt2(), batch("right"), BLOCK, target=token)
    with pytest.raises(ValueError, match="pool='last' needs"):
        cavlab.activations(nn.Sequential(nn.Identity()), torch.ones(2, 4, 4, 3), "0", pool="last")
