"""Learn an unknown response from its input and noisy output, with an interval on every tap."""

import matplotlib.pyplot as plt
import numpy as np

import linbayes as lb

rng = np.random.default_rng(0)
lags = np.arange(24)
response = 0.85**lags * np.sin(0.7 * lags + 0.5)
x = rng.normal(size=600)
d = np.convolve(x, response)[: len(x)] + rng.normal(scale=0.3, size=len(x))

kalman = lb.Kalman(24, drift=0, noise_sd=0.3, prior_sd=1)
output, error, history = kalman.process(x, d, history=True)
lower, upper = kalman.posterior.interval(0.95)
print(f"{np.sum((lower < response) & (response < upper))} of 24 true taps lie in their 95% intervals")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.plot(history[:, :6])
left.set(xlabel="sample", ylabel="weight", title="The first six weights")
right.errorbar(lags, kalman.weights, (upper - lower) / 2, fmt=".", label="learnt, with 95% interval")
right.plot(lags, response, "k", linewidth=0.7, label="true")
right.set(xlabel="lag", title="The response")
right.legend()
figure.savefig("system_identification.png")
