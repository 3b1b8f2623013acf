"""Taking the references' own error out of a calibration, on errors drawn from a known Gaussian.

With a deviation of 0.5 mm along each of three axes, 95 % of errors are within 2.795 x 0.5 = 1.4 mm.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from USRegQALib.training.deconvolution import deconvolve


def site(seed, times=1.0, noise_mm=1.0, stated=None, cases=60, offset_mm=(0, 0, 0)):
    rng = np.random.default_rng(seed)
    sizes = rng.uniform(1, 1.6, cases)
    gaps = times * 0.5 * sizes[:, None] * rng.normal(size=(cases, 3)) + noise_mm * rng.normal(size=(cases, 3))
    sd_mm = np.full(cases, noise_mm if stated is None else stated)
    return deconvolve(gaps + offset_mm, 1.4 * sizes, np.arange(cases) // 3, sd_mm)


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.sampled_from([1, 2, 4]))
def test_noisy_references_give_bounds_that_cover_and_are_not_much_wider(seed, times):
    noisy, exact = site(seed, times), site(seed, times, noise_mm=0)
    assert stats.chi.cdf(2.8 * max(noisy.widening, 1) / times, 3) > 0.93
    assert noisy.widening < 1.5 * exact.widening < 2.4 * times


def test_an_unstated_error_is_estimated_but_explains_only_so_much():
    assert site(0, stated=np.nan, cases=300).reference_sd_mm == pytest.approx(1, abs=0.2)
    assert site(0, noise_mm=0, stated=np.nan, cases=300).reference_sd_mm < 0.6
    assert site(0, times=6, stated=np.nan).widening > 5


def test_a_systematic_offset_is_ours_whatever_the_references_scatter():
    found = site(1, offset_mm=(0, 2.5, 0))
    assert found.offset_mm == pytest.approx((0, 2.5, 0), abs=0.5)
    assert found.least_widening > 1.5
    assert site(1).offset_mm == (0, 0, 0)


def test_a_dozen_noisy_references_show_nothing_and_noisier_ones_need_more():
    dozens = [site(seed, cases=12) for seed in range(9)]
    assert np.median([each.least_widening for each in dozens]) < 1
    assert site(0, noise_mm=0).cases_needed == 19 < site(0, noise_mm=2).cases_needed < site(0, noise_mm=3).cases_needed
