"""How much later one recording hears what is in another, from their generalised cross-correlation."""

import warnings
from collections.abc import Iterator
from itertools import islice

import numpy as np

from linbayes.core.typing import Array
from linbayes.filters.recordings import Recording, regrouped

LONGEST_DELAY = 2.0  # seconds, either way
_MOST_SEGMENTS = 32  # with sound in both recordings: two minutes or more
_SIGNIFICANT = 12  # times the median correlation, which is 8 standard deviations of Gaussian noise
_READ_VALUES = 1 << 16


def find_delay(x: Recording, d: Recording, rate: int, taps: int) -> int:
    """The lag in samples at which `x` first reaches `d`, negative if `d` is ahead. It is 0 if no lag stands out."""
    longest = min(round(LONGEST_DELAY * rate), d.samples // 2)
    lags = np.arange(-longest, longest + 1)
    hop = 1 << (2 * longest).bit_length()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the pass that filters the recordings will give the same warnings
        strength = _correlation(x, d, hop)[lags]
    peak = strength.max()
    chance = max(_SIGNIFICANT * np.median(strength), hop**-0.5)  # the second is what unrelated noises give
    if not peak > chance:
        return 0
    # A periodic input has a peak in every period. Take the one that needs the least delay.
    peaks = lags[strength >= 0.8 * peak]
    main = peaks[peaks >= 0].min() if peaks.max() >= 0 else peaks.max()
    # The direct sound may be weaker than a reflection that follows it.
    earliest = max(main - taps // 4, 0) if main >= 0 else main - taps // 4
    arrivals = lags[(strength > max(peak / 3, chance)) & (lags >= earliest)]
    return int(arrivals.min(initial=main))


def shift_for(delay: int, taps: int) -> int:
    """How far to delay the input so that the response starts early in the filter, with room for what precedes it."""
    lead = max(taps // 32, min(taps // 2, 16))
    return 0 if 0 <= delay <= lead else delay - lead


def _correlation(x: Recording, d: Recording, hop: int) -> Array:
    """The size of the coherence's inverse transform, by lag. Whitening both signals sharpens a peak to one sample."""
    x_power = d_power = cross = np.zeros((1, 1, hop + 1))
    pairs = zip(_spectra(x, hop), _spectra(d, hop), strict=True)
    sounding = (pair for pair in pairs if pair[0].any() and pair[1].any())
    for inputs, desired in islice(sounding, _MOST_SEGMENTS):
        x_power = x_power + np.abs(inputs[:, None]) ** 2
        d_power = d_power + np.abs(desired) ** 2
        cross = cross + inputs[:, None].conj() * desired
    if not cross.any():
        return np.zeros(2 * hop)
    coherence = cross / _amplitude(x_power) / _amplitude(d_power)
    return np.linalg.norm(np.fft.irfft(coherence), axis=(0, 1))


def _amplitude(power: Array) -> Array:
    """With a floor, so that bands which hold only rounding are not raised to the level of the rest."""
    return np.sqrt(power + 1e-4 * power.mean())


def _spectra(recording: Recording, hop: int) -> Iterator[Array]:
    """Spectra of the first two channels in Hann windows that overlap by half: (channels, hop + 1)."""
    window = np.hanning(2 * hop)
    blocks = (block[:, :2] for block in recording.blocks(_READ_VALUES // recording.channels + 1))
    segment = np.zeros((min(recording.channels, 2), 2 * hop))
    for block in regrouped(blocks, hop):
        segment[:, :hop] = segment[:, hop:]
        segment[:, hop:] = 0
        segment[:, hop : hop + len(block)] = block.T
        yield np.fft.rfft(segment * window)
