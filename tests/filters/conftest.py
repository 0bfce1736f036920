import numpy as np
import pytest
from scipy.signal import lfilter

import linbayes as lb

FILTERS = {
    "lms": lambda taps, **more: lb.LMS(taps, 0.05 / taps, **more),
    "nlms": lambda taps, **more: lb.NLMS(taps, 0.5, **more),
    "affine": lambda taps, **more: lb.AffineProjection(taps, 3, 0.5, **more),
    "rls": lambda taps, **more: lb.RLS(taps, 0.99, **more),
    "kalman": lambda taps, **more: lb.Kalman(taps, 1e-4, 0.01, **more),
    "frequency": lambda taps, **more: lb.FrequencyDomainLMS(taps, 6, 0.5, **more),
    "automatic nlms": lb.NLMS,
    "automatic affine": lambda taps, **more: lb.AffineProjection(taps, 3, **more),
    "automatic frequency": lambda taps, **more: lb.FrequencyDomainLMS(taps, 6, **more),
}


@pytest.fixture(params=FILTERS)
def make(request):
    """Each kind of filter in turn, as a function of the number of taps."""
    return FILTERS[request.param]


@pytest.fixture(params=[name for name in FILTERS if name not in ("lms", "kalman")])
def unit_free(request):
    return FILTERS[request.param]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def system(rng):
    """`x, d, response` for an AR(1) input of unit power through a random response of unit norm."""

    def build(n, taps, noise=0.01, pole=0.0, dtype=float):
        def draw(size):
            real, imag = rng.standard_normal((2, size))
            return real if dtype is float else (real + 1j * imag) / np.sqrt(2)

        x, response = lfilter([np.sqrt(1 - pole**2)], [1, -pole], draw(n)), draw(taps)
        response /= np.linalg.norm(response)
        return x, lfilter(response, 1, x) + noise * draw(n), response

    return build


@pytest.fixture
def regressors():
    """Row n is x[n], x[n − 1], …, from an empty delay line."""

    def build(x, taps):
        return np.lib.stride_tricks.sliding_window_view(np.r_[np.zeros(taps - 1), x], taps)[:, ::-1]

    return build
