"""LMS, NLMS and affine projection."""

from typing import Any

import numpy as np

from linbayes.core.hints import no_overlap
from linbayes.core.jit import kernel
from linbayes.core.typing import Array
from linbayes.filters.recursions.automatic import DELTA, PEAK, add_probe, end_trial, is_probe, kalman_step, novel_energy
from linbayes.filters.recursions.common import (
    TINY,
    aligned,
    at,
    copy,
    dot,
    is_click,
    outgrown,
    power,
    regulariser,
    startled,
)

_LEAST_DELTA = 1e-6  # of the energy, in a quick filter: a tone makes X Xᴴ singular


@kernel
def lms(
    line: Array, stride: int, d: Array, output: Array, error: Array, adapt: bool,
    weights: Array, loudest: Array,
    direction: Array, step: float, leakage: float, sign_error: bool,
) -> None:  # fmt: skip
    """w ← (1 − step leakage) w + step e conj(direction). A runaway error is marked as infinite."""
    taps = len(weights)
    w = aligned(taps, weights)
    copy(weights, w)
    keep, gain = 1.0, w.dtype.type(0)
    for n in range(len(d) + 1):  # each pass applies the previous sample's update, so one more ends the block
        last, now = n * stride, min(n + 1, len(d)) * stride
        y = w.dtype.type(0)
        for k in range(taps):
            w[k] = keep * w[k] + gain * np.conj(at(direction, last + k))
            y += w[k] * at(line, now + k)
        if n == len(d):
            break
        e = d[n] - y
        output[n], error[n] = y, e
        if adapt:
            keep, gain = 1 - step * leakage, step * (_sign(e) if sign_error else e)
            loudest[0] = max(loudest[0], power(d[n]))
            if power(e) > 1e6 * loudest[0] and not sign_error:
                overshoots = step * dot(np.conj(direction[now : now + taps]), line, now).real > 2
                if overshoots or power(e) > 1e24 * loudest[0] > 0:
                    error[n] = np.inf
    copy(w, weights)


@kernel
def _sign(value: Any) -> Any:
    if isinstance(value, complex):
        return complex(np.sign(value.real), np.sign(value.imag))
    return np.sign(value)


@kernel
def nlms(
    line: Array, stride: int, d: Array, output: Array, error: Array, adapt: bool,
    weights: Array, carried: Array, levels: Array,
    quick: Array | None, tracked: Array, evidence: Array, targets: Array,
    step: float, fixed: float,
) -> None:  # fmt: skip
    """w ← w + step e conj(x) / (‖x‖² + δ), with δ `fixed`, or automatic if that is negative.

    With a `quick` filter the step is automatic, and a δ that is `fixed` only adds to its denominator.

    One pass over w takes the output and applies the previous sample's update. The output then lacks
    gain × conj(previous x)·x, a running sum, so the pass need not wait for the previous division.
    """
    no_overlap()
    taps = len(weights)
    w = aligned(taps, weights)
    copy(weights, w)
    if quick is not None:
        q = aligned(2 * taps, weights).reshape(2, taps)
        copy(quick.reshape(-1), q.reshape(-1))
    automatic_delta = adapt and fixed < 0 and quick is None
    gain, lagged, energy, rounding = carried[0], carried[1], carried[2].real, carried[3].real
    for n in range(len(d)):
        last, now = n * stride, (n + 1) * stride
        oldest, newest = at(line, last), at(line, now + taps - 1)
        previous_energy = energy
        lagged += np.conj(at(line, last + taps - 1)) * newest
        energy += power(newest) - power(oldest)
        rounding += energy
        if stride != 1 or not 0 <= rounding <= 1e5 * energy:  # the running sums may have lost five digits
            lagged = _correlation(line, last, now, taps)
            energy = rounding = _correlation(line, now, now, taps).real
        if automatic_delta and startled(levels, energy):
            w.fill(0)
            gain *= 0
        y = w.dtype.type(0)
        if stride == 1:  # the two regressors overlap, so one load and a shuffle serve both
            before = oldest
            for k in range(taps):
                sample = at(line, now + k)
                y += w[k] * sample
                w[k] += gain * np.conj(before)
                before = sample
        else:
            for k in range(taps):
                y += w[k] * at(line, now + k)
                w[k] += gain * np.conj(at(line, last + k))
        y += gain * lagged
        e = d[n] - y
        output[n], error[n] = y, e
        overlap = lagged
        lagged -= np.conj(oldest) * at(line, now)
        gain = w.dtype.type(0)
        if quick is not None:
            if adapt and energy > TINY:
                novel = novel_energy(energy, previous_energy, overlap)
                gain = e * (1 / (energy + max(fixed, 0.0))) * kalman_step(tracked, novel, d[n], e, 1.0)
                if is_click(tracked[PEAK], e):
                    output[n], error[n] = 0, d[n]
                if is_probe(tracked):
                    gram = previous_energy, energy, overlap
                    held = _project_pair(q, line, last, now, (targets[0], d[n]), gram, tracked[DELTA])
                    is_complete = add_probe(tracked, e, held - y, novel, taps)
                    if is_complete and end_trial(w, q, tracked, evidence, levels, energy, novel):
                        gain *= 0  # it was meant for the weights as they were
            targets[0] = d[n] if adapt else y
        elif adapt:
            delta = fixed if fixed >= 0 else regulariser(levels, energy, d[n], e, taps, 1)
            if automatic_delta and outgrown(levels, energy):
                w.fill(0)
            elif energy > TINY:
                gain = step * e / (energy + delta)
    if stride != 1:
        rounding = np.finfo(np.float64).max  # a signal that follows rows must start its sums afresh
    carried[0], carried[1], carried[2], carried[3] = gain, lagged, energy, rounding
    copy(w, weights)
    if quick is not None:
        copy(q.reshape(-1), quick.reshape(-1))


@kernel(allocates=False)
def _project_pair(quick: Array, line: Array, last: int, now: int, targets: Any, gram: Any, delta: float) -> Any:
    """A full step of affine projection on two regressors, for quick[0]. Returns the output of quick[1]."""
    no_overlap()
    energy_last, energy_now, overlap = gram
    delta += _LEAST_DELTA * (energy_last + energy_now)
    inverse = 1 / (energy_last + delta)
    multiple = overlap * inverse
    inverse_schur = 1 / (energy_now + delta - (multiple * np.conj(overlap)).real)
    y_last = y_now = y_held = quick.dtype.type(0)
    for k in range(quick.shape[1]):
        y_last += quick[0, k] * at(line, last + k)
        y_now += quick[0, k] * at(line, now + k)
        y_held += quick[1, k] * at(line, now + k)
    error_last = targets[0] - y_last
    gain_now = (targets[1] - y_now - multiple * error_last) * inverse_schur
    gain_last = error_last * inverse - np.conj(multiple) * gain_now
    for k in range(quick.shape[1]):
        quick[0, k] += gain_last * np.conj(at(line, last + k)) + gain_now * np.conj(at(line, now + k))
    return y_held


@kernel
def _correlation(line: Array, first: int, second: int, length: int) -> Any:
    total = line.dtype.type(0)
    for k in range(length):
        total += np.conj(at(line, first + k)) * at(line, second + k)
    return total


@kernel
def affine_projection(
    line: Array, stride: int, d: Array, output: Array, error: Array, adapt: bool,
    weights: Array, rows: Array, gram: Array, errors: Array, cursor: Array, levels: Array,
    quick: Array | None, tracked: Array, evidence: Array, targets: Array,
    step: float, fixed: float,
) -> None:  # fmt: skip
    """w ← w + step Xᴴ (X Xᴴ + δ I)⁻¹ e, over a ring X of the latest regressors and their errors e.

    With a `quick` filter the step is automatic, and `targets` is the ring of their desired values.
    """
    order, taps = rows.shape
    factor, gains = np.empty_like(gram), np.empty_like(errors)
    quick_errors = np.empty_like(errors)
    for n in range(len(d)):
        now = (n + 1) * stride
        cursor[0] = slot = (cursor[0] + 1) % order
        _remember(rows, gram, slot, line, now)
        energy, trace = gram[slot, slot].real, 0.0
        if adapt and fixed < 0 and quick is None and startled(levels, energy):
            weights.fill(0)
            errors.fill(0)
        output[n] = dot(weights, line, now)
        error[n] = e = d[n] - output[n]
        errors[slot] = e if adapt else 0
        if quick is not None:
            targets[slot] = d[n] if adapt else output[n]
        if not adapt:
            continue
        for i in range(order):
            trace += gram[i, i].real
        if quick is not None:
            if energy <= TINY:
                continue
            y = output[n]
            before = (slot - 1) % order
            novel = novel_energy(energy, gram[before, before].real, gram[slot, before]) if order > 1 else energy
            step = kalman_step(tracked, novel, d[n], e, np.sqrt(order))
            if is_click(tracked[PEAK], e):
                output[n], error[n] = 0, d[n]
            if step > 0:
                delta = max(fixed, tracked[DELTA], 1e-12 * trace)
                _project(weights, rows, gram, errors, step, delta, factor, gains)
            if is_probe(tracked):
                _errors(quick[0], rows, targets, quick_errors)
                _project(quick[0], rows, gram, quick_errors, 1.0, tracked[DELTA] + _LEAST_DELTA * trace, factor, gains)
                is_complete = add_probe(tracked, e, dot(quick[1], line, now) - y, novel, taps)
                if is_complete and end_trial(weights, quick, tracked, evidence, levels, energy, novel):
                    _errors(weights, rows, targets, errors)
            continue
        delta = fixed if fixed >= 0 else regulariser(levels, energy, d[n], e, taps, 1)
        delta = max(delta, 1e-12 * trace)  # a tone makes X Xᴴ singular
        if fixed < 0 and outgrown(levels, energy):
            weights.fill(0)
            errors.fill(0)
        elif trace > TINY:
            _project(weights, rows, gram, errors, step, delta, factor, gains)


@kernel(inline=True)
def _project(
    weights: Array, rows: Array, gram: Array, errors: Array, step: float, delta: float, factor: Array, gains: Array
) -> None:
    _solve(gram, delta, errors, factor, gains)
    for i in range(len(rows)):
        gain = step * gains[i]
        errors[i] = (1 - step) * errors[i] + delta * gain  # the errors under the new weights
        for k in range(rows.shape[1]):
            weights[k] += gain * np.conj(rows[i, k])


@kernel
def _errors(weights: Array, rows: Array, targets: Array, errors: Array) -> None:
    for i in range(len(rows)):
        errors[i] = targets[i] - dot(weights, rows[i], 0)


@kernel
def _remember(rows: Array, gram: Array, slot: int, line: Array, start: int) -> None:
    for k in range(rows.shape[1]):
        rows[slot, k] = at(line, start + k)
    for i in range(len(rows)):
        product = rows.dtype.type(0)
        for k in range(rows.shape[1]):
            product += rows[i, k] * np.conj(rows[slot, k])
        gram[i, slot], gram[slot, i] = product, np.conj(product)


@kernel
def _solve(gram: Array, delta: float, right: Array, factor: Array, solution: Array) -> None:
    """(gram + δ I)⁻¹ right, by elimination, which needs no pivots on a positive definite matrix."""
    size = len(right)
    for i in range(size):
        for j in range(size):
            factor[i, j] = gram[i, j]
        factor[i, i] += delta
        solution[i] = right[i]
    for i in range(size):
        factor[i, i] = 1 / factor[i, i].real
        for j in range(i + 1, size):
            multiple = factor[j, i] * factor[i, i]
            solution[j] -= multiple * solution[i]
            for k in range(i + 1, size):
                factor[j, k] -= multiple * factor[i, k]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            solution[i] -= factor[i, k] * solution[k]
        solution[i] *= factor[i, i]
