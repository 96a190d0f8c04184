"""Our few distributions give what `scipy.stats` gives, which no command imports before it needs it."""

import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from recstress.analyze.statistics import distributions


@pytest.mark.parametrize("tries", [0, 1, 7, 600])
@pytest.mark.parametrize("share", [0, 0.013, 0.5, 1])
def test_the_binomial(tries, share):
    counts = np.arange(-1, tries + 2)
    at_most = [distributions.binomial_at_most(count, tries, share) for count in counts]
    at_least = [distributions.binomial_at_least(count, tries, share) for count in counts]
    assert at_most == pytest.approx(stats.binom.cdf(counts, tries, share), rel=1e-9, abs=1e-200)
    assert at_least == pytest.approx(stats.binom.sf(counts - 1, tries, share), rel=1e-9, abs=1e-200)
    assert distributions.binomial_quantile(0.1, tries, share) == stats.binom.ppf(0.1, tries, share)


@pytest.mark.parametrize(("total", "marked", "drawn"), [(9, 0, 4), (9, 9, 4), (9, 7, 5), (9, 3, 0), (3000, 80, 900)])
def test_the_hypergeometric(total, marked, drawn):
    counts = np.arange(min(marked, drawn) + 3)
    exactly = distributions.hypergeometric(counts, total, marked, drawn)
    at_least = [distributions.hypergeometric_at_least(count, total, marked, drawn) for count in counts]
    assert exactly == pytest.approx(stats.hypergeom.pmf(counts, total, marked, drawn), rel=1e-10, abs=0)
    assert at_least == pytest.approx(stats.hypergeom.sf(counts - 1, total, marked, drawn), rel=1e-10, abs=0)


@pytest.mark.parametrize("count", [10, 499_000, 500_000, 503_000, 5_000_000])
def test_the_hypergeometric_of_a_long_run(count):
    sizes = 50_000_000, 5_000_000, 5_000_000
    expected = stats.hypergeom.sf(count - 1, *sizes)
    assert distributions.hypergeometric_at_least(count, *sizes) == pytest.approx(expected, rel=1e-5, abs=1e-300)


def test_the_median_of_waits_that_have_not_all_ended():
    dice = np.random.default_rng(1)
    for size in range(1, 60):
        times, ended = dice.integers(12, size=size).astype(float), dice.random(size) < 0.6
        curve = stats.ecdf(stats.CensoredData.right_censored(times, ~ended)).cdf
        expected = min(curve.quantiles[curve.probabilities >= 0.5], default=math.inf)
        assert distributions.censored_median(times, ended) == expected


def test_the_analysis_is_imported_without_scipy_stats():
    program = "import sys, recstress.api, recstress.cli.results; sys.exit('scipy.stats' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
