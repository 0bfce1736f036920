"""NIST's 27 nonlinear regression problems: the models, and a reader for the files."""

import re
from typing import NamedTuple

import numpy as np
from numpy import arctan, cos, exp, pi, sin


def _enso(x, b1, b2, b3, b4, b5, b6, b7, b8, b9):
    turn = 2 * pi * x
    year = b2 * cos(turn / 12) + b3 * sin(turn / 12)
    return b1 + year + b5 * cos(turn / b4) + b6 * sin(turn / b4) + b8 * cos(turn / b7) + b9 * sin(turn / b7)


def _gauss(x, b1, b2, b3, b4, b5, b6, b7, b8):
    return b1 * exp(-b2 * x) + b3 * exp(-((x - b4) ** 2) / b5**2) + b6 * exp(-((x - b7) ** 2) / b8**2)


def _cubics(x, b1, b2, b3, b4, b5, b6, b7):
    return (b1 + b2 * x + b3 * x**2 + b4 * x**3) / (1 + b5 * x + b6 * x**2 + b7 * x**3)


def _lanczos(x, b1, b2, b3, b4, b5, b6):
    return b1 * exp(-b2 * x) + b3 * exp(-b4 * x) + b5 * exp(-b6 * x)


def _chwirut(x, b1, b2, b3):
    return exp(-b1 * x) / (b2 + b3 * x)


def _rise(x, b1, b2):
    return b1 * (1 - exp(-b2 * x))


MODELS = {
    "Bennett5": lambda x, b1, b2, b3: b1 * (b2 + x) ** (-1 / b3),
    "BoxBOD": _rise,
    "Chwirut1": _chwirut,
    "Chwirut2": _chwirut,
    "DanWood": lambda x, b1, b2: b1 * x**b2,
    "ENSO": _enso,
    "Eckerle4": lambda x, b1, b2, b3: b1 / b2 * exp(-0.5 * ((x - b3) / b2) ** 2),
    "Gauss1": _gauss,
    "Gauss2": _gauss,
    "Gauss3": _gauss,
    "Hahn1": _cubics,
    "Kirby2": lambda x, b1, b2, b3, b4, b5: (b1 + b2 * x + b3 * x**2) / (1 + b4 * x + b5 * x**2),
    "Lanczos1": _lanczos,
    "Lanczos2": _lanczos,
    "Lanczos3": _lanczos,
    "MGH09": lambda x, b1, b2, b3, b4: b1 * (x**2 + x * b2) / (x**2 + x * b3 + b4),
    "MGH10": lambda x, b1, b2, b3: b1 * exp(b2 / (x + b3)),
    "MGH17": lambda x, b1, b2, b3, b4, b5: b1 + b2 * exp(-x * b4) + b3 * exp(-x * b5),
    "Misra1a": _rise,
    "Misra1b": lambda x, b1, b2: b1 * (1 - (1 + b2 * x / 2) ** -2),
    "Misra1c": lambda x, b1, b2: b1 * (1 - (1 + 2 * b2 * x) ** -0.5),
    "Misra1d": lambda x, b1, b2: b1 * b2 * x / (1 + b2 * x),
    "Nelson": lambda x, b1, b2, b3: b1 - b2 * x[0] * exp(-b3 * x[1]),
    "Rat42": lambda x, b1, b2, b3: b1 / (1 + exp(b2 - b3 * x)),
    "Rat43": lambda x, b1, b2, b3, b4: b1 / (1 + exp(b2 - b3 * x)) ** (1 / b4),
    "Roszman1": lambda x, b1, b2, b3, b4: b1 - b2 * x - arctan(b3 / (x - b4)) / pi,
    "Thurber": _cubics,
}


class Problem(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    starts: np.ndarray
    params: np.ndarray
    sd: np.ndarray


def read(folder, name):
    lines = (folder / "nist" / "nonlinear" / f"{name}.dat").read_text().splitlines()
    table = np.array([line.split()[2:] for line in lines if re.match(r"\s*b\d+ =", line)], float).T
    y, *x = np.loadtxt(lines[60:]).T
    return Problem(np.squeeze(x), np.log(y) if name == "Nelson" else y.copy(), table[:2], table[2], table[3])


def digits(found, certified):
    """The number of correct significant digits, least over the parameters."""
    return float(-np.log10(max(np.abs(found / certified - 1).max(), 1e-15)))
