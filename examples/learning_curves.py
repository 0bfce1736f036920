"""LMS is steepest descent on one sample's gradient; Newton's method reaches the minimum in one step."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.linalg import toeplitz

import linbayes as lb

rng = np.random.default_rng(0)
taps, step, noise_sd, samples, trials = 4, 0.02, 0.1, 1300, 400
best = np.array([1.0, -0.8, 0.5, 0.3])
R = toeplitz(0.7 ** np.arange(taps))


def mean_squared_error(w):
    return noise_sd**2 + (w - best) @ R @ (w - best)


def descend(**options):
    minimum = lb.minimize(mean_squared_error, np.zeros(taps), lambda w: 2 * R @ (w - best), **options)
    return [iterate.value for iterate in minimum.trace[:samples]]


# Each trial is one channel, so the whole ensemble is one call.
x = rng.multivariate_normal(np.zeros(taps), R, size=(samples, trials))
d = x @ best + rng.normal(scale=noise_sd, size=(samples, trials))
_, error = lb.LMS(taps, step, channels=trials).process(x, d)
curve = np.mean(error**2, axis=1)
print(f"misadjustment {curve[-100:].mean() / noise_sd**2 - 1:.3f}; theory {step * np.trace(R) / 2:.3f}")

figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
axes.semilogy(curve, linewidth=0.7, label=f"LMS, mean of {trials} trials")
axes.semilogy(descend(method="steepest", step=step / 2), label="steepest descent")
axes.semilogy(descend(method="newton", hessian=lambda w: 2 * R), "o-", label="Newton")
axes.axhline(noise_sd**2, color="k", linestyle=":", label="Wiener minimum")
axes.set(xlabel="iteration", ylabel="mean squared error")
axes.legend()
figure.savefig("learning_curves.png")
