"""Models that could be read in two ways are read rightly, or refused with a way on."""

import numpy as np
import pytest
import torch
import torchvision
from pandas.testing import assert_frame_equal
from small_jobs import explain, mlp, points, seeded
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.checkpoint import checkpoint

from cavlab import activations, gradients

X = points(33, 0)  # the last batch holds one example
SERIES = points(9, 0, d=60).reshape(9, 10, 6)


class Net(nn.Module):
    def __init__(self, forward, **parts):
        super().__init__()
        self.run = forward
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, x):
        return self.run(self, x)


def ending_in(end, body=None):
    return Net(lambda net, x: end(net.body(x)), body=body or mlp())


def slopes(model, target=1):
    return gradients(model, X, "body.2", target=target)


def assert_close(found, expected, atol=1e-6):
    np.testing.assert_allclose(found, torch.as_tensor(expected).detach(), atol=atol)


@pytest.mark.parametrize(
    ("end", "way_on"),
    [
        (lambda z: (z.repeat(1, 2).tanh(), z), lambda out: out[1][:, 1]),
        (lambda z: (z[:, :, None].expand(-1, 3, 4), z), lambda out: out[1][:, 1]),
        (lambda z: {"features": z.tanh(), "scores": z}, lambda out: out["scores"][:, 1]),
    ],
)
def test_no_guess_is_made_among_several_outputs(end, way_on):
    with pytest.raises(ValueError, match="no logits, or several.*a function"):
        slopes(ending_in(end))
    assert_close(slopes(ending_in(end), way_on), slopes(ending_in(lambda z: z)))


@pytest.mark.parametrize(
    "end",
    [
        lambda z: {"features": z.tanh(), "logits": z},
        lambda z: (z, z.argmax(1), z.sum(), z[:, :, None].expand(-1, 3, 4)),
        lambda z: z[:, :, None, None],
        lambda z: z.squeeze(),
        lambda z: z.half().softmax(1).float(),
        lambda z: (z.softmax(1) + 1e-6).log(),
        lambda z: z.log_softmax(1).exp(),
        lambda z: 100 * z.softmax(1),
        lambda z: z.flip(1).softmax(1).flip(1),
        lambda z: z.sigmoid().double(),
    ],
)
def test_the_logits_are_found_behind_what_the_model_returns(end):
    assert_close(slopes(ending_in(end)), slopes(ending_in(lambda z: z)))


@pytest.mark.parametrize(
    "end",
    [
        lambda z: (z.softmax(1) + (2 * z).softmax(1)) / 2,
        lambda z: (z.bfloat16().softmax(1).float() + (2 * z).softmax(1)) / 2,
        lambda z: z - z.logsumexp(1, keepdim=True),
        lambda z: 100 * z.exp() / z.exp().sum(1, keepdim=True),
        lambda z: (50 * z).softmax(1).clamp(min=0.01).log(),
        lambda z: z.softmax(1)[:, 1],
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_probabilities_that_cannot_be_undone_are_refused(end, dtype):
    with pytest.raises(ValueError, match="returns probabilities"):
        slopes(ending_in(end).to(dtype))


def test_a_sigmoid_is_stepped_over_only_at_the_end():
    logit = slopes(ending_in(lambda z: 300 * z[:, 1]))
    assert_close(slopes(ending_in(lambda z: (300 * z[:, 1:2]).sigmoid().squeeze(1))), logit)
    assert_close(slopes(ending_in(lambda z: 1 - (300 * z[:, 1]).sigmoid())), -logit)
    hidden = mlp()
    hidden[4] = nn.Sigmoid()
    model = ending_in(lambda z: z, hidden)
    assert_close(slopes(model), slopes(model, lambda z: z[:, 1]))


@pytest.mark.parametrize("target", [0, 1])
def test_the_verdict_on_a_lone_output_is_about_that_output(target):
    model = ending_in(lambda x: x[:, 0], nn.Identity())
    report = explain(model, layers="body", target=target)
    assert report.table.score[0] == 1 and "raises the output" in repr(report).splitlines()[1]
    said = " ".join(repr(report).split())
    assert "logit of class" not in said and "for class 1 and against class 0" in said
    assert "the output" not in repr(explain(target=target))
    with pytest.raises(ValueError, match="0 to 1"):
        explain(model, layers="body", target=2)


@pytest.mark.parametrize("size", [(32, 32), (24, 32), (32, 24), (48, 48)])
def test_channels_are_told_from_positions_even_when_they_are_equally_many(size):
    def build():
        swin = torchvision.models.SwinTransformer([4, 4], 8, [2], [2], [2, 2], num_classes=3)
        return swin.eval(), torch.randn(3, 3, *size)

    model, u = seeded(build)
    for layer, right, wrong, means in [
        ("features.1", "tokens", "space", model.features[:2](u).mean((1, 2))),
        ("features.0.0", "space", "tokens", model.features[0][0](u).mean((2, 3))),
    ]:
        with pytest.raises(ValueError, match=f"pool='{wrong}'.*pool='{right}'"):
            activations(model, u, layer, pool=wrong)
        assert_close(activations(model, u, layer, pool=right), means)


@pytest.mark.parametrize("turn", [lambda x: x, lambda x: x.mT], ids=["(F, T)", "(T, F)"])
def test_a_series_is_pooled_over_time(turn):
    conv, u = seeded(lambda: nn.Conv1d(6, 8, 3)), SERIES.mT
    model = Net(lambda net, x: net.conv(turn(x)).square().sum(2), conv=conv)
    assert_close(activations(model, turn(u), "conv", pool="space"), conv(u).mean(2))
    expected = torch.eye(8)[1] * 2 * conv(u).sum(2)
    assert_close(gradients(model, turn(u), "conv", target=1, pool="space"), expected, 1e-5)
    with pytest.raises(ValueError, match="would take the channels"):
        activations(model, turn(u), "conv", pool="tokens")


def test_a_model_of_one_size_is_pooled_by_the_width_of_its_weights():
    conv = seeded(lambda: nn.Conv1d(6, 8, 2))
    model = Net(lambda net, x: net.conv(x.reshape(len(x), 6, 10)), conv=conv)
    assert_close(activations(model, SERIES.mT, "conv", pool="space"), conv(SERIES.mT).mean(2))
    with pytest.raises(ValueError, match="would take the channels"):
        activations(model, SERIES.mT, "conv", pool="tokens")


def test_padding_is_left_out_of_a_convolution_over_tokens():
    class Text(nn.Sequential):
        def forward(self, x, attention_mask):
            return self[0](x.mT)

    model = Text(seeded(lambda: nn.Conv1d(6, 8, 1)))
    padded = {"x": SERIES, "attention_mask": (torch.arange(10) < 7).expand(9, 10)}
    expected = model[0](SERIES[:, :7].mT).mean(2)
    assert_close(activations(model, padded, "0", pool="space"), expected)


MIXERS = {
    "lstm": lambda first: nn.LSTM(6, 6, batch_first=first),
    "attention": lambda first: nn.TransformerEncoderLayer(6, 2, 8, batch_first=first),
}


def sequence_model(mixer, batch_first):
    def forward(net, x):
        x = net.mixer(net.before(x))
        return (x[0] if isinstance(x, tuple) else x).mean(1)

    return seeded(lambda: Net(forward, before=nn.Linear(6, 6), mixer=mixer(batch_first)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("layer", ["before", "mixer"])
@pytest.mark.parametrize("mixer", MIXERS.values(), ids=MIXERS)
def test_examples_that_mix_are_refused_in_any_precision(mixer, layer, dtype):
    starts_with_twins = SERIES[[0, 0, 1, 2]]
    with pytest.raises(ValueError, match="batch_first=True"):
        model = sequence_model(mixer, False).to(dtype)
        gradients(model, starts_with_twins, layer, target=0, batch_size=2)
    model = sequence_model(mixer, True).to(dtype)
    alone, together = (gradients(model, SERIES, layer, target=0, batch_size=n) for n in (1, 9))
    assert_close(alone, together, 0.01)


@pytest.mark.parametrize("end", [lambda z: z.softmax(0), lambda z: z / z.abs().max()])
def test_an_output_that_depends_on_the_batch_is_refused(end):
    with pytest.raises(ValueError, match="changes with the others in its batch"):
        slopes(ending_in(end))
    assert gradients(ending_in(end), X, "body.2", target=1, batch_size=1).shape == (33, 12)


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_head_on_the_final_state_is_a_head_on_the_last_step(kind, bidirectional, batch_first):
    rnn = seeded(lambda: kind(6, 4, 2, batch_first=batch_first, bidirectional=bidirectional))
    lengths = [7, 10, 3, 5, 10, 2, 8, 8, 4]

    def on_state(net, x):
        state = net.rnn(x)[1]
        final = (state[0] if kind is nn.LSTM else state)[-1 - bidirectional :]
        return torch.cat(list(final), 1).square().sum(1)

    def packed(net, batch):
        x = pack_padded_sequence(batch["series"], batch["length"], True, enforce_sorted=False)
        return on_state(net, x)

    def padded(net, x):
        return on_state(net, x if batch_first else x.transpose(0, 1))

    def read(forward, inputs):
        model, options = Net(forward, rnn=rnn), {"pool": "tokens", "batch_size": 4}
        found = gradients(model, inputs, "rnn", target=0, **options)
        return np.stack([activations(model, inputs, "rnn", **options), found])

    alone = [x[:n] for x, n in zip(SERIES, lengths, strict=True)]
    steps = [rnn(x)[0] for x in alone]
    means = torch.stack([x.mean(0) for x in steps])
    ends = torch.stack([torch.cat([x[-1, :4], x[0, 4:]]) for x in steps])
    assert_close(read(padded, alone), torch.stack([means, 2 * ends]))
    assert_close(read(packed, {"series": SERIES, "length": lengths}), read(padded, alone))


def test_a_compiled_model_gives_the_eager_result():
    def never_compile(graph, inputs):
        raise AssertionError("The compiler was asked.")

    model = torch.compile(mlp(), backend=never_compile)
    assert_frame_equal(explain(model).table, explain().table)
    assert_close(activations(model, X, "_orig_mod.2"), activations(mlp(), X, "2"))
    with pytest.raises(Exception, match="compiler was asked"):
        model(X)


def test_a_model_built_in_inference_mode_gives_a_result_and_is_left_as_it_was():
    with torch.inference_mode():
        model = mlp()
    before = [(id(p), p.requires_grad) for p in model.parameters()]
    assert_frame_equal(explain(model).table, explain().table)
    assert [(id(p), p.requires_grad) for p in model.parameters()] == before


@pytest.mark.filterwarnings("ignore:None of the inputs")
def test_a_checkpointed_model_gives_the_plain_result_or_is_refused():
    def model(reentrant):
        def forward(net, x):
            return checkpoint(net.body[2:], net.body[:2](x), use_reentrant=reentrant)

        return Net(forward, body=mlp())

    for layer in ("1", "2", "3"):
        expected = gradients(mlp(), X, layer, target=1)
        assert_close(gradients(model(False), X, f"body.{layer}", target=1), expected)
        with pytest.raises(ValueError, match="use_reentrant=False"):
            gradients(model(True), X, f"body.{layer}", target=1)


@pytest.mark.filterwarnings("ignore:`torch.jit")
@pytest.mark.parametrize("freeze", [lambda model: torch.jit.trace(model, X), torch.jit.script])
def test_torchscript_is_refused(freeze):
    with pytest.raises(TypeError, match="TorchScript"):
        explain(freeze(mlp()))
