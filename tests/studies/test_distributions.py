import numpy as np
import pytest
from scipy.integrate import trapezoid

from gnnxbench.studies import distributions


def test_each_clipped_law_is_the_moved_one_with_its_tails_as_masses():
    axes = distributions.transformations().axes
    for moved, clipped in zip(axes[1::3], axes[2::3], strict=True):
        x, density = moved.lines[0].get_data()  # SciPy's
        inside, zero, one = clipped.lines
        z, ours = map(np.asarray, inside.get_data())
        np.testing.assert_allclose(ours, np.interp(z, x, density), atol=1e-3)
        for stem, tail in ((zero, x <= 1e-9), (one, x >= 1 - 1e-9)):
            assert stem.get_ydata()[1] == pytest.approx(trapezoid(density[tail], x[tail]), abs=1e-3)


def test_the_figures_are_written(tmp_path):
    distributions.write(tmp_path / "figures")
    assert {path.name for path in tmp_path.glob("*/*")} == {
        "transformations.png",
        "distributions.png",
    }
