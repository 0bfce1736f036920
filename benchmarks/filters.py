"""The adaptive filters against padasip, adafilt, Speex and a plain C loop.

    python benchmarks/filters.py [--smoke] [words that select workloads]

"echo" needs LINBAYES_REFERENCE_DATA, and the C rows need `cc`, and Speex needs libspeexdsp on the library path.
"drift" runs 100 million samples a filter.
"""

import ctypes
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import adafilt
import numpy as np
import padasip
import soundfile
from harness import SMOKE, best, header, race, size, wanted
from scipy.signal import fftconvolve, lfilter

import linbayes as lb

C_NLMS = """
void nlms(const double *restrict x, const double *d, double *restrict w, double *e, long n, long taps) {
    double energy = 0;
    for (long i = 0; i < n; i++, x++) {
        double y = 0;
        for (long k = 0; k < taps; k++) y += w[k] * x[k];
        energy += x[taps - 1] * x[taps - 1];
        e[i] = d[i] - y;
        double gain = 0.5 * e[i] / (energy + 1e-3);
        for (long k = 0; k < taps; k++) w[k] += gain * x[k];
        energy -= x[0] * x[0];
    }
}
"""
rng = np.random.default_rng(0)


def signals(n, taps):
    x = rng.standard_normal(n)
    return x, fftconvolve(x, rng.standard_normal(taps) / taps**0.5)[:n] + 0.01 * rng.standard_normal(n)


def regressors(x, taps):
    return np.lib.stride_tricks.sliding_window_view(np.r_[np.zeros(taps - 1), x], taps)[:, ::-1]


def compile_c(folder):
    """With -ffast-math, since without it the compiler may not vectorise the sum."""
    library = Path(folder, "nlms.so")
    flags = ["-O3", "-march=native", "-ffast-math", "-fPIC"]
    subprocess.run(["cc", *flags, "-c", "-xc", "-", "-o", f"{library}.o"], input=C_NLMS.encode(), check=True)
    subprocess.run(["cc", "-shared", f"{library}.o", "-o", library], check=True)
    function = ctypes.CDLL(library).nlms
    function.argtypes = [np.ctypeslib.ndpointer(float)] * 4 + [ctypes.c_long] * 2
    return function


def nlms(taps, bar, c_loop):
    x, d = signals(size(100_000), taps)
    rows, name = regressors(x, taps), f"NLMS, {len(x):,} samples, {taps} taps"

    def ours():
        return lb.NLMS(taps).process(x, d)

    def in_c():
        c_loop(np.r_[np.zeros(taps - 1), x], d, np.zeros(taps), np.empty(len(d)), len(d), taps)

    race(name, ours, "padasip", lambda: padasip.filters.FilterNLMS(taps, 0.5, w="zeros").run(d, rows), bar)
    if c_loop:
        race(name, ours, "plain C", in_c)


def rls():
    x, d = signals(size(100_000), 32)
    race(
        f"RLS, {len(x):,} samples, 32 taps",
        lambda: lb.RLS(32, 0.999).process(x, d),
        "padasip",
        lambda: padasip.filters.FilterRLS(32, 0.999, w="zeros").run(d, regressors(x, 32)),
        40,
    )


def frequency_domain():
    x, d = signals(size(102_400, 1024), 4096)
    name = f"frequency-domain LMS, {len(x):,} samples, 4096 taps, blocks of 256"

    def ours():
        return lb.FrequencyDomainLMS(4096, 256).process(x, d)

    race(name, ours, "our NLMS", lambda: lb.NLMS(4096).process(x, d), 5)
    race(name, ours, "adafilt", lambda: adafilt.FastBlockLMSFilter(4096, 256)(x, d), 3)


def speex(taps=1024, block=128):
    """Speex gets its 16-bit frames ready made, so that only its own work is timed."""
    try:
        library = ctypes.CDLL("libspeexdsp.so.1")
    except OSError:
        return
    library.speex_echo_state_init.restype = ctypes.c_void_p
    x, d = signals(size(160_000, 1024), taps)
    pcm = [np.int16(4000 * signal) for signal in (d, x, 0 * d)]
    frames = [[ctypes.c_void_p(each[at:].ctypes.data) for each in pcm] for at in range(0, len(x), block)]

    def theirs():
        state = ctypes.c_void_p(library.speex_echo_state_init(block, taps))
        for frame in frames:
            library.speex_echo_cancellation(state, *frame)
        library.speex_echo_state_destroy(state)

    name = f"frequency-domain LMS, {len(x):,} samples, {taps} taps"
    race(name, lambda: lb.FrequencyDomainLMS(taps).process(x, d), "Speex", theirs, 1)


def channels():
    x, d = rng.standard_normal((2, size(100_000), 16))
    race(
        f"NLMS, 16 channels of {len(x):,} samples, 256 taps",
        lambda: lb.NLMS(256, channels=16).process(x, d),
        "one channel at a time",
        lambda: [lb.NLMS(256).process(x[:, c], d[:, c]) for c in range(16)],
    )


def every_filter(taps):
    return [
        lb.LMS(taps, 0.1 / taps),
        lb.NLMS(taps),
        lb.AffineProjection(taps, 2),
        lb.RLS(taps, 0.99),
        lb.Kalman(taps, 1e-4, 0.01),
        lb.FrequencyDomainLMS(taps, 64),
    ]


def call_overhead():
    print("\n| A call on 64 samples, 32 taps | µs | Beyond the arithmetic, µs (bar 10) |\n|---|---|---|")
    x, d = signals(size(64_000), 32)
    blocks = list(zip(x[: len(x) // 64 * 64].reshape(-1, 64), d[: len(x) // 64 * 64].reshape(-1, 64), strict=True))
    for f in every_filter(32):
        short = best(lambda f=f: [f.process(*block) for block in blocks]) / len(blocks)
        arithmetic = best(lambda f=f: f.process(x, d)) * 64 / len(x)
        print(f"| {type(f).__name__} | {short * 1e6:.1f} | {(short - arithmetic) * 1e6:.1f} |", flush=True)


def echo(folder):
    print("\n| Echo of speech, noise 40 dB down | Filter, defaults | Overall, dB | Second half, dB |")
    print("|---|---|---|---|")
    speech, _ = soundfile.read(folder / "audio" / "librivox_flatland.wav")
    room, _ = soundfile.read(folder / "audio" / "rir_seminar_room.wav")
    for taps, repeats in [(256, 1)] if SMOKE else [(1024, 1), (1024, 4), (4096, 1), (4096, 4)]:
        x = np.tile(speech[: size(len(speech) // 256 * 256, 2048)], repeats)
        d = fftconvolve(x, room[:taps])[: len(x)]
        d += 0.01 * d.std() * rng.standard_normal(len(d))
        errors = {
            "padasip NLMS": padasip_errors(x, d, taps),
            "adafilt FastBlockLMSFilter": adafilt.FastBlockLMSFilter(taps, 256)(x, d)[2],
        }
        for kind in lb.NLMS, lb.AffineProjection, lb.FrequencyDomainLMS:
            errors[kind.__name__] = kind(taps).process(x, d)[1]
        for name, e in errors.items():
            overall, late = (20 * np.log10(d[k:].std() / e[k:].std()) for k in (0, len(d) // 2))
            print(f"| {taps} taps, {len(x) / 44100:.1f} s | {name} | {overall:.1f} | {late:.1f} |", flush=True)


def padasip_errors(x, d, taps):
    """A sample at a time, since `run` keeps every regressor and every weight."""
    peer, errors = padasip.filters.FilterNLMS(taps, w="zeros"), d.copy()
    for n, row in enumerate(regressors(x, taps)):
        errors[n] -= peer.predict(row)
        peer.adapt(d[n], row)
    return errors


def drift():
    """The error's power over the noise's must be the same in the last block as in the second."""
    length, blocks = size(1_000_000, 50_000), size(100, 3)
    filters, response = every_filter(8), rng.standard_normal(8) / 8**0.5
    colour, line, ratios = np.zeros(1), np.zeros(7), []
    for _ in range(blocks):
        x, colour = lfilter([0.19**0.5], [1, -0.9], rng.standard_normal(length), zi=colour)
        clean, line = lfilter(response, [1, 0], x, zi=line)
        d = clean + 0.01 * rng.standard_normal(length)
        ratios.append([np.mean(f.process(x, d)[1] ** 2) / 0.01**2 for f in filters])
    print(f"\n| Error over noise, {length * blocks:,} samples | Second block | Last | Worst |")
    print("|---|---|---|---|")
    for f, ratio in zip(filters, np.transpose(ratios), strict=True):
        print(f"| {type(f).__name__} | {ratio[1]:.3f} | {ratio[-1]:.3f} | {ratio[1:].max():.3f} |")
        assert ratio[1:].max() < 1.05 * ratio[1], f"{f} drifted"


if __name__ == "__main__":
    header()
    with tempfile.TemporaryDirectory() as scratch:
        c_loop = compile_c(scratch) if shutil.which("cc") else None
        for taps, bar in (32, 120), (256, 80), (1024, None):
            nlms(taps, bar, c_loop)
    rls()
    frequency_domain()
    speex()
    channels()
    if wanted("overhead"):
        call_overhead()
    if wanted("echo") and (folder := os.environ.get("LINBAYES_REFERENCE_DATA")):
        echo(Path(folder))
    if wanted("drift"):
        drift()
