"""Recover a pulse train buried in noise, given a second sensor that hears the noise alone."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

import linbayes as lb

rng = np.random.default_rng(0)
time = np.arange(10_000) / 500
pulses = np.exp(-(((time % 0.8 - 0.4) / 0.02) ** 2))
noise = np.sin(2 * np.pi * 50 * time) + rng.normal(size=len(time))
sensor = pulses + lfilter([0.6, -0.5, 0.3], [1, -0.4], noise)

# The filter can predict only the noise, so its error is the signal.
_, recovered = lb.RLS(12, forgetting=0.9995).process(noise, sensor)

figure, panels = plt.subplots(2, figsize=(10, 4), sharex=True, layout="constrained")
for axes, name, signal in zip(panels, ["sensor", "recovered"], [sensor, recovered], strict=True):
    ratio = 10 * np.log10(np.mean(pulses[-2000:] ** 2) / np.mean((signal - pulses)[-2000:] ** 2))
    print(f"{name}: signal-to-noise ratio {ratio:.1f} dB")
    axes.plot(time[-2000:], signal[-2000:], linewidth=0.7)
    axes.set(ylabel=name)
panels[1].set(xlabel="seconds")
figure.savefig("noise_cancelling.png")
