import numpy as np
import pytest
from scipy import stats

from gnnxbench.report import statistics
from gnnxbench.report.statistics import holm, intervals, p_values, resampled_means


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_interval_over_targets_agrees_with_scipy(random):
    values = random.exponential(size=200)
    expected = stats.bootstrap([values], np.mean, method="percentile", random_state=random)
    low, mean, high = intervals(values[None, None])[0]
    assert mean == pytest.approx(values.mean())
    # Both are Monte Carlo estimates, whose ends differ by about 0.05 standard errors.
    assert (low, high) == pytest.approx(
        tuple(expected.confidence_interval), abs=0.2 * expected.standard_error
    )


def test_interval_over_seeds_and_targets_agrees_with_scipy(random):
    values = random.normal(size=(6, 1)) + random.normal(size=(1, 30)) + random.normal(size=(6, 30))
    values[random.random(values.shape) < 0.2] = np.nan
    expected = stats.bootstrap(
        [np.arange(6), np.arange(30)],
        lambda seeds, targets: np.nanmean(values[np.ix_(seeds, targets)]),
        vectorized=False,
        method="percentile",
        random_state=random,
    )
    low, mean, high = intervals(values[None])[0]
    assert mean == pytest.approx(np.nanmean(values))
    assert (low, high) == pytest.approx(
        tuple(expected.confidence_interval), abs=0.2 * expected.standard_error
    )


def test_repeating_a_seed_does_not_narrow_the_interval(random):
    values = random.normal(size=(1, 1, 40))
    assert intervals(values.repeat(5, axis=1)) == pytest.approx(intervals(values))


def test_resamples_do_not_depend_on_other_rows_or_on_chunks(random, monkeypatch):
    values = random.normal(size=(4, 3, 7))
    together = resampled_means(values)
    monkeypatch.setattr(statistics, "_CHUNK_ELEMENTS", 4000)
    monkeypatch.setattr(statistics, "_KEPT_TARGETS", 0)
    assert resampled_means(values[2:3])[0] == pytest.approx(together[2])


@pytest.mark.parametrize("count", [1, 3, 100])
def test_equal_values_lie_in_their_interval(count):
    low, mean, high = intervals(np.full((1, 1, count), 0.1))[0]
    assert low <= mean <= high
    assert (low, high) == pytest.approx((0.1, 0.1))


def test_p_values_agree_with_the_t_test_on_normal_data(random):
    differences = random.normal(np.linspace(0, 0.2, 12)[:, None, None], size=(12, 1, 400))
    expected = stats.ttest_1samp(differences[:, 0], 0, axis=1).pvalue
    assert p_values(differences) == pytest.approx(expected, abs=0.03)


def test_no_difference_and_no_evidence_give_one():
    differences = np.array([[0, 0, 0], [0.5, np.nan, np.nan], [np.nan] * 3])
    assert p_values(differences[:, None]).tolist() == [1, 1, 1]


def test_holm_on_a_worked_example():
    # Sorted: 0.005 × 5, 0.01 × 4, 0.03 × 3, 0.04 × 2 raised to the one before, 0.7 × 1.
    corrected = holm(np.array([0.01, 0.04, 0.7, 0.03, 0.005]))
    assert corrected == pytest.approx([0.04, 0.09, 0.7, 0.09, 0.025])
    assert holm(np.array([0.6, 0.9])).tolist() == [1, 1]


def test_a_few_targets_are_no_more_evidence_than_their_signs():
    p = [p_values(1 + np.arange(n)[None, None] / 100).item() for n in (1, 3, 6)]
    assert p == pytest.approx([stats.binomtest(n, n).pvalue for n in (1, 3, 6)])
