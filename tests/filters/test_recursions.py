"""Each filter against its recursion in plain NumPy, and against padasip."""

import numpy as np
import padasip
import pytest
from numpy.testing import assert_allclose

import linbayes as lb

both_dtypes = pytest.mark.parametrize("dtype", [float, complex])


def assert_follows(adaptive, x, d, rows, update):
    """`update(w, row, d, error)` gives the next weights."""
    w, outputs = np.zeros(adaptive.taps, d.dtype), []
    for row, desired in zip(rows, d, strict=True):
        outputs.append(w @ row)
        w = update(w, row, desired, desired - outputs[-1])
    output, error = adaptive.process(x, d)
    assert_allclose(output, outputs, rtol=0, atol=1e-9)
    assert_allclose(error, d - outputs, rtol=0, atol=1e-9)
    assert_allclose(adaptive.weights, w, rtol=0, atol=1e-9)


def signs(value):
    return np.sign(value.real) + 1j * np.sign(value.imag) if np.iscomplexobj(value) else np.sign(value)


class Levels:
    """The automatic δ, and the test for weights that fitted only noise."""

    def __init__(self, taps, samples=1):
        self.recent, self.slow = samples / (samples + 8 + taps / 4), 1 / (1 + samples / 2**18)
        self.error = self.floor = self.energy = self.desired = self.mark = self.benefit = 0.0

    def delta(self, energy, desired, error):
        self.floor = min(self.error, self.floor + 8 * (1 - self.slow) * self.error)
        settled = self.floor / self.error if self.error else 0
        self.error += self.recent * (error - self.error)
        self.energy, self.desired = self.slow * self.energy + energy, self.slow * self.desired + desired
        self.benefit, self.mark = self.slow * self.benefit + desired - error, self.slow * self.mark
        guard = min(2000 * self.floor * self.energy / self.desired, self.mark / 10)
        return self.error * self.energy / self.desired / 4 + settled * guard * (guard >= 1e-5 * self.mark)

    def outgrown(self, energy):
        if energy <= 4 * self.mark:
            return False
        harmful, self.mark, self.benefit = self.benefit < 0, energy, max(self.benefit, 0)
        return harmful


@both_dtypes
@pytest.mark.parametrize("sign", [None, "error", "data", "both"])
@pytest.mark.parametrize("leakage", [0, 0.1])
def test_lms(system, regressors, dtype, sign, leakage):
    x, d, _ = system(400, 37, dtype=dtype)

    def update(w, row, _, e):
        e = signs(e) if sign in ("error", "both") else e
        row = signs(row) if sign in ("data", "both") else row
        return (1 - 0.005 * leakage) * w + 0.005 * e * row.conj()

    assert_follows(lb.LMS(37, 0.005, leakage=leakage, sign=sign), x, d, regressors(x, 37), update)


@both_dtypes
@pytest.mark.parametrize("taps", [1, 4, 37])
@pytest.mark.parametrize("fixed", [None, 0.01])
def test_nlms(system, regressors, dtype, taps, fixed):
    x, d, _ = system(1500, taps, pole=0.8, dtype=dtype)
    levels = Levels(taps)

    def update(w, row, desired, e):
        energy = np.vdot(row, row).real
        delta = fixed or levels.delta(energy, abs(desired) ** 2, abs(e) ** 2)
        return 0 * w if not fixed and levels.outgrown(energy) else w + 0.5 * e * row.conj() / (energy + delta)

    assert_follows(lb.NLMS(taps, 0.5, regularisation=fixed), x, d, regressors(x, taps), update)


def test_nlms_running_energy_survives_a_fall_of_160_db(system, regressors):
    x, d, _ = system(1200, 16, noise=0.3)
    scale = np.repeat([1e8, 1], 600)
    rows, d = regressors(x * scale, 16), d * np.repeat([0, 1], [700, 500])
    adaptive = lb.NLMS(16, 0.5, regularisation=0)
    assert_follows(adaptive, x * scale, d, rows, lambda w, row, _, e: w + 0.5 * e * row.conj() / (row @ row))


@both_dtypes
@pytest.mark.parametrize("fixed", [None, 0.01])
def test_affine_projection(system, regressors, dtype, fixed):
    x, d, _ = system(400, 9, pole=0.8, dtype=dtype)
    rows, targets, levels = [], [], Levels(9)

    def update(w, row, desired, e):
        rows.append(row)
        targets.append(desired)
        energy, latest = np.vdot(row, row).real, np.array(rows[-3:])
        delta = fixed or levels.delta(energy, abs(desired) ** 2, abs(e) ** 2)
        if not fixed and levels.outgrown(energy):
            targets[:] = [0] * len(targets)
            return 0 * w
        gram = latest @ latest.conj().T + delta * np.eye(len(latest))
        return w + 0.7 * latest.conj().T @ np.linalg.solve(gram, targets[-3:] - latest @ w)

    assert_follows(lb.AffineProjection(9, 3, 0.7, regularisation=fixed), x, d, regressors(x, 9), update)


@both_dtypes
def test_rls(system, regressors, dtype):
    x, d, _ = system(400, 7, pole=0.8, dtype=dtype)
    cov = np.eye(7, dtype=dtype) / 0.01

    def update(w, row, _, e):
        gain = cov @ row.conj() / (0.99 + row @ cov @ row.conj())
        cov[:] = (cov - np.outer(gain, row @ cov)) / 0.99
        return w + gain * e

    assert_follows(lb.RLS(7, 0.99, regularisation=0.01), x, d, regressors(x, 7), update)


@both_dtypes
def test_kalman(system, regressors, dtype):
    x, d, _ = system(400, 7, noise=0.1, pole=0.8, dtype=dtype)
    cov, variances = 4 * np.eye(7, dtype=dtype), []

    def update(w, row, _, e):
        variances.append((row @ cov @ row.conj()).real + 0.1**2)
        gain = cov @ row.conj() / variances[-1]
        cov[:] += 0.02**2 * np.eye(7) - np.outer(gain, row @ cov)
        return w + gain * e

    assert_follows(lb.Kalman(7, 0.02, 0.1, prior_sd=2), x, d, regressors(x, 7), update)
    adaptive = lb.Kalman(7, 0.02, 0.1, prior_sd=2)
    assert_allclose(adaptive.process(x, d, return_variance=True)[2], variances, rtol=1e-9)
    expected = cov if dtype is float else np.block([[cov.real, -cov.imag], [cov.imag, cov.real]]) / 2
    assert_allclose(adaptive.posterior.cov, expected, atol=1e-12)


@both_dtypes
@pytest.mark.parametrize(("taps", "block"), [(32, 8), (21, 6), (5, 16), (3, 1), (9, 4), (70, 32), (300, 128)])
def test_frequency_domain_lms(system, regressors, dtype, taps, block):
    x, d, _ = system(1500, taps, pole=0.8, dtype=dtype)
    size, partitions = max(4, 2 ** int(np.ceil(np.log2(2 * block)))), -(-taps // block)
    lag = np.arange(size)
    shift = np.exp(-1j * np.pi * lag / size)  # the bins lie halfway between the usual ones
    triangle = np.maximum(1 - np.minimum(lag, size - lag) / block, 0)
    padded, levels, errors = np.r_[np.zeros(size), x], Levels(taps, block), []
    spectra, powers = np.zeros((partitions, size), complex), np.zeros(size)

    def update(w, _row, _desired, e):
        errors.append(e)
        if (n := len(errors)) % block:
            return w
        spectra[:] = [np.fft.fft(shift * padded[n : n + size]), *spectra[:-1].copy()]
        energy = (abs(spectra) ** 2).sum(axis=0) * block / size
        latest, mean = np.array(errors[-block:]), energy.mean()
        delta = levels.delta(mean, np.mean(abs(d[n - block : n]) ** 2), np.mean(abs(latest) ** 2))
        powers[:] = 0.9 * powers + 0.1 * energy
        if levels.outgrown(mean):
            return 0 * w
        energy = np.maximum(energy, powers)
        energy = np.maximum(energy, np.fft.fft(np.fft.ifft(energy) * triangle).real)
        gains = np.fft.fft(shift * np.r_[np.zeros(size - block), latest]) / (energy + delta)
        gradient = (np.fft.ifft(gains * spectra.conj()) / shift)[:, :block].ravel()[:taps]
        return w + 0.75 * (gradient.real if dtype is float else gradient)

    assert_follows(lb.FrequencyDomainLMS(taps, block, 0.5), x, d, regressors(x, taps), update)


@pytest.mark.parametrize(
    ("ours", "name", "settings"),
    [
        (lambda: lb.LMS(8, 0.02), "LMS", {"mu": 0.02}),
        (lambda: lb.LMS(8, 0.002, sign="both"), "SSLMS", {"mu": 0.002}),
        (lambda: lb.NLMS(8, 0.5, regularisation=1e-3), "NLMS", {"mu": 0.5}),
        (lambda: lb.AffineProjection(8, 5, 0.5, regularisation=1e-3), "AP", {"mu": 0.5}),
        (lambda: lb.RLS(8, 0.99, regularisation=0.1), "RLS", {"mu": 0.99, "eps": 0.1}),
    ],
)
def test_padasip_agrees(rng, ours, name, settings):
    rows = rng.standard_normal((300, 8))
    d = rows @ rng.standard_normal(8) + 0.1 * rng.standard_normal(300)
    theirs = getattr(padasip.filters, f"Filter{name}")(8, w="zeros", **settings).run(d, rows)
    for mine, expected in zip(ours().process(rows, d, history=True), theirs, strict=True):
        assert_allclose(mine, expected, rtol=0, atol=1e-9)
