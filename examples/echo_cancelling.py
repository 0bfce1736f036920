"""Remove a loudspeaker's echo from a microphone, 10 ms at a time, through pauses and background noise."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import fftconvolve, lfilter

import linbayes as lb

rng = np.random.default_rng(0)
rate, taps = 16_000, 1024
time = np.arange(6 * rate) / rate
syllables = np.maximum(np.sin(2 * np.pi * 1.5 * time) + 0.5, 0.001)
loudspeaker = syllables * lfilter([1], [1, -1.3, 0.6], rng.normal(size=len(time)))
room = rng.normal(size=taps) * np.exp(-np.arange(taps) / 200)
echo = fftconvolve(loudspeaker, room)[: len(time)]
microphone = echo + rng.normal(scale=0.01 * echo.std(), size=len(time))


def level(signal):
    return 20 * np.log10(signal.reshape(-1, 800).std(axis=1))


figure, axes = plt.subplots(figsize=(10, 4), layout="constrained")
axes.plot(time[::800], level(microphone), "k", label="microphone")
for canceller in lb.NLMS(taps), lb.AffineProjection(taps, order=4), lb.FrequencyDomainLMS(taps, block=128):
    frames = zip(loudspeaker.reshape(-1, 160), microphone.reshape(-1, 160), strict=True)
    cleaned = np.concatenate([canceller.process(x, d)[1] for x, d in frames])
    reduction = 20 * np.log10(microphone[-rate:].std() / cleaned[-rate:].std())
    print(f"{canceller}: {reduction:.1f} dB in the last second")
    axes.plot(time[::800], level(cleaned), label=type(canceller).__name__)
axes.set(xlabel="seconds", ylabel="level, dB", title="What is left of the echo")
figure.legend(ncols=4, loc="outside lower center")
figure.savefig("echo_cancelling.png")
