"""`steer`, `erase` and `concept_map`, against finite differences and hooks written by hand."""

import copy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from small_jobs import seeded
from small_language import BLOCK, TEXTS, WIDTH, batch, by_hand, gpt2, unpadded
from torch import nn

import cavlab

every_pool = pytest.mark.parametrize("pool", [None, "space"])


def cnn(channels=5):
    def build():
        first = [nn.Conv2d(3, channels, 3), nn.Tanh(), nn.Conv2d(channels, 2, 3), nn.Tanh()]
        return nn.Sequential(*first, nn.Flatten(), nn.Linear(8, 3)).double()

    return seeded(build)


def images(seed, shift=0.0):
    return torch.tensor(np.random.default_rng(seed).normal(shift, 1, (12, 3, 6, 6)))


def fitted(model, pool, layer="1"):
    C, R = (cavlab.activations(model, x, layer, pool=pool) for x in (images(1, 0.7), images(2)))
    return cavlab.pattern_cav(concept=C, random=R), R


def slope(model, layer, cav, read, step=1e-6, **options):
    ends = []
    for strength in step, -step:
        with cavlab.steer(model, layer, cav, strength=strength, **options), torch.no_grad():
            ends.append(read())
    return (ends[0] - ends[1]) / (2 * step)


def hooks(model):
    return sum(len(each._forward_hooks) + len(each._forward_pre_hooks) for each in model.modules())


@every_pool
def test_a_small_steer_has_the_slope_that_tcav_computes(pool):
    model, u = cnn(), images(0)
    cav, _ = fitted(model, pool)
    expected = cavlab.gradients(model, u, "1", target=2, pool=pool) @ cav.vector
    for form in cav, cav.vector, cav.vector.tolist(), torch.tensor(cav.vector):
        assert_allclose(slope(model, "1", form, lambda: model(u)[:, 2]), expected, rtol=1e-5)


def test_so_has_a_language_model_and_a_recurrent_one():
    model, w, texts = gpt2(), np.linspace(-1, 2, WIDTH), batch("right", TEXTS[:1])
    expected = cavlab.gradients(model, texts, BLOCK, target=7, pool="tokens") @ w
    found = slope(model, BLOCK, w, lambda: model(**texts).logits[:, -1, 7])
    assert_allclose(found, expected, rtol=1e-5)

    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru = nn.GRU(6, WIDTH, batch_first=True)

        def forward(self, x):
            return self.gru(x)[1][0]

    model, u = seeded(Recurrent).double(), images(0)[:, 0]
    assert_allclose(slope(model, "gru", w, lambda: model(u)), np.tile(w, (12, 1)), rtol=1e-5)


@every_pool
def test_after_erasing_patterncav_the_two_means_agree(pool):
    model = cnn()
    cav, R = fitted(model, pool)
    with cavlab.erase(model, "1", cav, reference=R):
        for u in images(1, 0.7), images(2):
            rows = cavlab.activations(model, u, "1", pool=pool)
            assert_allclose(rows.mean(0), R.mean(0), atol=1e-12)
            assert_allclose(cav.scores(rows), cav.scores(R).mean())
    other = np.roll(cav.vector, 1)
    with cavlab.erase(model, "1", other, reference=R):
        rows = cavlab.activations(model, images(1, 0.7), "1", pool=pool)
    assert not np.allclose(rows.mean(0), R.mean(0), atol=0.01)


@pytest.mark.parametrize("use_cache", [True, False])
def test_generation_is_steered_at_every_step_and_not_afterwards(use_cache):
    model, w = gpt2(), torch.linspace(-3, 5, WIDTH, dtype=torch.float64)
    options = {"max_new_tokens": 12, "do_sample": False, "use_cache": use_cache}  # past WIDTH
    plain, expected = model.generate(**batch("left"), **options), [list(each) for each in TEXTS]
    for text in expected:
        for _ in range(12):
            text.append(int(by_hand(model, text, 2 * w)[1].argmax()))
    with cavlab.steer(model, BLOCK, w, strength=2):
        steered = model.generate(**batch("left"), **options)
    assert steered[:, -12:].tolist() == [text[-12:] for text in expected]
    with cavlab.erase(model, BLOCK, w, reference=30 * w[None]):
        erased = model.generate(**batch("left"), **options)
    assert not torch.equal(steered, plain) and not torch.equal(erased, plain)
    assert torch.equal(model.generate(**batch("left"), **options), plain)


def test_training_behind_erase_is_training_with_the_projection_written_out():
    model, u = cnn(), images(0)
    (cav, R), twin = fitted(model, "space"), copy.deepcopy(model)
    unit = torch.tensor(cav.vector / np.linalg.norm(cav.vector))
    x = twin[:2](u).movedim(1, -1)
    x = x - ((x - torch.tensor(R.mean(0))) @ unit)[..., None] * unit
    twin[2:](x.movedim(-1, 1)).square().sum().backward()
    with cavlab.erase(model, "1", cav, reference=R):
        model(u).square().sum().backward()
        assert model.training
    for ours, theirs in zip(model.parameters(), twin.parameters(), strict=True):
        assert_allclose(ours.grad, theirs.grad, atol=1e-10)


def test_the_model_is_as_it_was_after_an_error():
    model, u = cnn(), images(0)
    before = model(u)
    with pytest.raises(KeyError), cavlab.steer(model, "1", np.ones(5)):
        assert hooks(model) and not torch.equal(model(u), before)
        raise KeyError
    assert not hooks(model) and torch.equal(model(u), before)
    assert torch.backends.mha.get_fastpath_enabled()


@pytest.mark.parametrize("width", [4, 6, 79])  # the layer is 5 x 4 x 4
def test_a_cav_of_another_width_is_refused_even_if_it_fits_the_positions(width):
    model, w = cnn(), np.ones(width)
    message = rf"width {width}, but layer '1' has shape \(5, 4, 4\)"
    for edit in cavlab.steer(model, "1", w), cavlab.erase(model, "1", w, reference=[w]):
        with pytest.raises(ValueError, match=message), edit:
            model(images(0))
    with pytest.raises(ValueError, match=message):
        cavlab.concept_map(model, images(0), "1", w)
    assert not hooks(model)


def test_a_layer_as_wide_as_it_is_deep_needs_its_pooling_named():
    model, u, w = cnn(channels=4), images(0), np.arange(4.0)
    with pytest.raises(ValueError, match="unclear which axis"), cavlab.steer(model, "1", w):
        model(u)
    expected = cavlab.gradients(model, u, "1", target=0, pool="space") @ w
    assert_allclose(slope(model, "1", w, lambda: model(u)[:, 0], pool="space"), expected, 1e-5)


def test_an_edit_is_never_skipped_or_doubled_in_silence():
    tanh, u = nn.Tanh(), torch.zeros(1, 2)
    model = nn.Sequential(nn.Identity(), tanh, tanh)
    model[0].unused = nn.Identity()
    for layer, message in ("1", "runs 2 times"), ("0.unused", "nothing was"), ("1#3", "nothing"):
        with pytest.raises(ValueError, match=message), cavlab.steer(model, layer, [1, 2]):
            model(u)
    with cavlab.steer(model, "1#2", [1, 2]):
        assert model(u).tolist() == model(u).tolist() == [[1, 2]]

    compiled = torch.compile(nn.Sequential(nn.Identity(), nn.ReLU()), backend="eager")
    compiled(u)
    with cavlab.steer(compiled, "0", [1, 2]):
        assert compiled(u).tolist() == [[1, 2]]


def test_edits_apply_in_their_order_and_before_any_hook_that_records_the_layer():
    model, seen = nn.Sequential(nn.Identity()), []
    model[0].register_forward_hook(lambda module, args, output: seen.append(output.tolist()))
    with cavlab.erase(model, "0", [1, 0], reference=[[5, 5]]), cavlab.steer(model, "0", [2, 1]):
        assert [model(torch.zeros(1, 2)).tolist()] == seen == [[[7, 1]]]


def test_bad_arguments_are_named():
    model = cnn()
    with pytest.raises(ValueError, match="strength"):
        cavlab.steer(model, "1", np.ones(5), strength=np.nan)
    with pytest.raises(ValueError, match="reference has 80 features"):
        cavlab.erase(model, "1", np.ones(5), reference=np.ones((3, 80)))
    model = gpt2()
    with pytest.raises(ValueError, match="padded"), cavlab.steer(model, BLOCK, np.ones(7 * WIDTH)):
        model(**batch("left"))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_stays_half_precision(dtype):
    model = nn.Sequential(nn.Linear(2, 2, dtype=dtype))
    with cavlab.erase(model, "0", [1e-6, 0], reference=[[300.0, 0]]):
        out = model(torch.ones(3, 2, dtype=dtype))
    assert out.dtype == dtype and torch.allclose(out[:, 0].float(), torch.tensor(300.0), 0.01)


@every_pool
def test_a_map_adds_up_to_the_score(pool):
    model, u = cnn(), images(0)
    cav, _ = fitted(model, pool)
    maps, x = cavlab.concept_map(model, u, "1", cav, batch_size=5), model[:2](u).detach().numpy()
    assert_allclose(maps, np.sum(x * cav.vector.reshape((5, 1, 1) if pool else (5, 4, 4)), axis=1))
    scores = cav.scores(cavlab.activations(model, u, "1", pool=pool))
    assert_allclose(maps.mean((1, 2)) if pool else maps.sum((1, 2)), scores)


@pytest.mark.parametrize("side", ["left", "right", None])
def test_a_map_of_texts_lines_up_with_their_tokens(side):
    model, w = gpt2(), np.linspace(-1, 2, WIDTH)
    maps = cavlab.concept_map(model, batch(side) if side else unpadded(), BLOCK, w, batch_size=2)
    real = batch(side or "right")["attention_mask"].numpy() == 1
    assert np.array_equal(np.isfinite(maps), real)
    assert_allclose(maps[real], np.concatenate([by_hand(model, x)[0].numpy() @ w for x in TEXTS]))


@every_pool
def test_cavs_of_ones_own_are_saved_and_score(pool, tmp_path):
    model, u, path = cnn(), images(0), tmp_path / "own.safetensors"
    cav, _ = fitted(model, pool)
    cavlab.save_cavs({("a", "1"): cav, ("b", "1"): -cav.vector}, path, model=model, pool=pool)
    loaded = cavlab.load_cavs(path)
    assert np.array_equal(loaded["a", "1"].vector, cav.vector)
    assert (loaded["a", "1"].threshold, loaded["a", "1"].n_concept) == (cav.threshold, 12)
    score = cavlab.tcav_score(cavlab.gradients(model, u, "1", target=0, pool=pool), cav)
    assert list(loaded.score(model, u, target=0).score) == pytest.approx([score, 1 - score])
    nn.init.zeros_(model[0].bias)
    with pytest.raises(ValueError, match="other weights"):
        loaded.score(model, u, target=0)

    cavlab.save_cavs({("a", "1"): cav}, path, pool=None if pool else "space")
    with pytest.raises(ValueError, match="'a' has width"):
        cavlab.load_cavs(path).score(model, u, target=0)
    for wrong in cav, {"a": cav}, {}:
        with pytest.raises(TypeError, match="a dict such as"):
            cavlab.save_cavs(wrong, path)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_what_the_cpu_gives():
    def results(model):
        w, u = np.linspace(-1, 2, WIDTH), {k: x.to(model.device) for k, x in batch("left").items()}
        yield cavlab.concept_map(model, batch("left"), BLOCK, w)
        yield cavlab.gradients(model, unpadded(), BLOCK, pool="last", target=7)
        with cavlab.steer(model, BLOCK, w), cavlab.erase(model, BLOCK, w**2, reference=[w]):
            yield model.generate(**u, max_new_tokens=5, do_sample=False).cpu()

    for there, here in zip(list(results(gpt2().cuda())), list(results(gpt2())), strict=True):
        assert_allclose(there, here, atol=1e-6)
