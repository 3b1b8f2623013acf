"""Training the networks: it sees what the engine sees, and the export computes what PyTorch does."""

import numpy as np
import pytest
import torch

from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.region import SPACING_MM
from USRegQALib.imaging.volume import Volume
from USRegQALib.registration.patches import Slices, layout
from USRegQALib.registration.search import correlate
from USRegQALib.runtime import session
from USRegQALib.training.batches import Batches, search_scores, search_shifts
from USRegQALib.training.descriptor import Descriptor, train_descriptor
from USRegQALib.training.networks import Schedule, export, quantise
from USRegQALib.training.patches import cut_patches, train_patches
from USRegQALib.training.sets import Subject
from USRegQALib.training.views import offsets_of, views_of


@pytest.fixture(scope="module", params=[2, 3])
def stored(request):
    subject = Subject("networks", 4, request.param, "ordinary", None)
    return np.array([views_of(subject)]), [offsets_of(subject)]


@pytest.fixture
def batches(stored):
    return Batches(*stored)


def as_volume(tensor):
    return tensor.cpu().numpy().reshape(len(tensor), -1, *tensor.shape[-2:])


def test_a_plain_search_finds_the_shift_that_a_batch_states(batches):
    misses_mm = []
    for batch in (batches.draw(2) for _ in range(6)):
        scores = search_scores(batch.fixed[:, :1], batch.mask, batch.moving[:, :1])
        found = search_shifts(batches.dimensions)[scores.argmax(1)]
        misses_mm += ((found - batch.shift).norm(dim=1) * SPACING_MM[batches.dimensions]).tolist()
    assert np.quantile(misses_mm, 0.8) < 2


def test_the_search_of_training_is_the_engines(batches):
    batch = batches.draw(1)
    fixed, mask, moving = (as_volume(each[0]) for each in batch[:3])
    expected, _ = correlate(fixed * mask, mask[0] > 0, moving)
    np.testing.assert_allclose(search_scores(*batch[:3])[0].cpu(), expected.ravel(), atol=1e-4)


def test_the_searchs_derivative_agrees_with_finite_differences(batches):
    batch = batches.draw(1)
    fixed, mask, moving = (each.double() for each in batch[:3])
    torch.manual_seed(0)
    weights = torch.randn_like(search_scores(fixed, mask, moving))
    along = [torch.randn_like(each.requires_grad_()) for each in (fixed, moving)]

    def total(step):
        return (weights * search_scores(fixed + step * along[0], mask, moving + step * along[1])).sum()

    slopes = torch.autograd.grad(total(0), (fixed, moving))
    found = sum((slope * direction).sum() for slope, direction in zip(slopes, along, strict=True))
    assert found.item() == pytest.approx((total(1e-5) - total(-1e-5)).item() / 2e-5, rel=1e-4)


def test_the_patches_of_training_are_the_engines(batches):
    n, batch = batches.dimensions, batches.draw(1)
    spacing, half_mm = SPACING_MM[n], 24.0 * (np.arange(3) < n)
    grids, batch = layout(-half_mm, half_mm)[4::30], batch._replace(moving=batch.moving.clone())
    batch.moving[:, 3] = 1

    def centred(channel):
        values = as_volume(channel)[0]
        return Volume.of(values, Grid.of(spacing, (1 - np.array(values.shape[::-1])) / 2 * spacing))

    shift_mm = np.pad(batch.shift[0].cpu().numpy()[::-1], (0, 3 - n)) * spacing
    slices = Slices.of(centred(batch.fixed[0, 2:3]), centred(batch.mask[0]), grids)
    expected = slices.pairs(centred(batch.moving[0, 2:3]), rigid.compose(shift_mm))
    found = cut_patches(batch, grids, batch.shift[:, None])[0].transpose(0, 1).cpu().numpy()
    assert expected.std() > 0.1
    # A pixel on the mask's very edge may fall to either side.
    assert np.mean(abs(found - expected) > 0.02) < 0.002


@pytest.mark.parametrize("kind", ["descriptor", "patches"])
def test_training_runs_and_the_export_agrees_with_pytorch(kind, batches, tmp_path):
    n, lines, schedule = batches.dimensions, [], Schedule(2, 1)
    if kind == "descriptor":
        network = train_descriptor(batches, schedule, schedule if n == 2 else None, lines.append)
        traced, other, free = (1, 4, *[32] * n), (1, 4, *[40, 28, 36][:n]), range(2, 2 + n)
    else:
        network = train_patches(batches, schedule, lines.append)
        traced, other, free = (2, 2, 64, 64), (5, 2, 64, 64), [0]
    assert lines and "nan" not in "".join(lines)
    export(network, torch.zeros(traced), tmp_path / "network.onnx", ("x", "y"), free)
    inputs = torch.rand(other)
    found = session((tmp_path / "network.onnx").read_bytes()).run(None, {"x": inputs.numpy()})[0]
    np.testing.assert_allclose(found, network(inputs).detach().numpy(), atol=1e-4, rtol=1e-4)


def test_a_network_in_8_bits_is_smaller_and_says_much_the_same(batches, tmp_path):
    n, path = batches.dimensions, tmp_path / "network.onnx"
    torch.manual_seed(0)
    network, inputs = Descriptor(n), batches.draw(1).moving
    export(network, torch.zeros(1, 4, *[32] * n), path, ("x", "y"), range(2, 2 + n))
    size = path.stat().st_size
    quantise(path, [batches.draw(1).moving], "coarse")
    found = session(path.read_bytes()).run(None, {"x": inputs.numpy()})[0]
    assert path.stat().st_size < size / 2
    assert np.corrcoef(found.ravel(), network(inputs).detach().ravel())[0, 1] > 0.99
