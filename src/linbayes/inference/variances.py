"""The learned variances as users read them."""

from __future__ import annotations

from itertools import combinations

import numpy as np
from scipy.special import chdtri

from linbayes.core.typing import Array
from linbayes.families.noise import Noise
from linbayes.inference.components import Components
from linbayes.terms.design import Design

_LEVELS = (0.025, 0.5, 0.975)


def draws_of(quantiles: Array) -> Array:
    """(draws, coordinates): each coordinate's quantiles, in an order of its own."""
    return np.random.default_rng(0).permuted(quantiles, axis=1).T


def described(design: Design, components: Components, quantiles: Array | None, noise: Noise | None) -> dict[str, Array]:
    """The mean, sd, lower end, median and upper end of each, by name."""
    found = (
        {}
        if quantiles is None
        else {name: _summary(draws) for name, draws in _draws(design, components, quantiles).items()}
    )
    if components.is_flat:  # which gives estimates alone
        found = {name: row * [1, np.nan, np.nan, 1, np.nan] for name, row in found.items()}
    return found if noise is None else found | {"noise_sd": _of_noise(noise)}


def _draws(design: Design, components: Components, quantiles: Array) -> dict[str, Array]:
    """As in lme4, a group's intercept is that at zero rather than at its slopes' centres."""
    roles = {levels.start: term.role for term, levels in zip(design.categories, design.levels, strict=True)}
    covariances = components.covariances(draws_of(quantiles))
    found = {}
    for name in dict.fromkeys(component.name for component in design.components):
        own = [at for at, component in enumerate(design.components) if component.name == name]
        if design.components[own[0]].kind != "group":
            found[f"sd({name})"] = np.sqrt(covariances[own[0]][:, 0, 0])
            continue
        effects = [(at, roles[levels.start]) for at in own for levels in design.components[at].parts]
        to_zero = np.eye(len(effects))
        to_zero[[not role.slope for _, role in effects]] -= [role.centre for _, role in effects]
        cov = np.zeros((quantiles.shape[1], *to_zero.shape))
        for at in own:
            members = np.flatnonzero([at == owner for owner, _ in effects])
            cov[:, members[:, None], members] = covariances[at]
        cov = to_zero @ cov @ to_zero.T
        sd = np.sqrt(np.einsum("nkk->kn", cov))
        found |= {
            f"sd({role.slope} | {name})" if role.slope else f"sd({name})": each
            for (_, role), each in zip(effects, sd, strict=True)
        }
        pairs = [(a, b) for a, b in combinations(range(len(effects)), 2) if effects[a][0] == effects[b][0]]
        for a, b in pairs:
            which = f"{effects[a][1].slope or 1}, {effects[b][1].slope or 1} | " * (len(pairs) > 1)
            found[f"cor({which}{name})"] = cov[:, a, b] / sd[a] / sd[b]
    return found


def _summary(draws: Array) -> Array:
    return np.array([draws.mean(), draws.std(), *np.quantile(draws, _LEVELS)])


def _of_noise(noise: Noise) -> Array:
    sds = np.sqrt(noise.variances)
    if noise.freedom is not None:
        lower, upper = sds[0] * np.sqrt(noise.freedom / chdtri(noise.freedom, _LEVELS[::2]))
        return np.array([sds[0], sds[0] / np.sqrt(2 * noise.freedom), lower, sds[0], upper])
    ranks = np.cumsum(noise.probabilities) - noise.probabilities / 2
    return np.array([noise.sd, np.sqrt(max(noise.variance - noise.sd**2, 0)), *np.interp(_LEVELS, ranks, sds)])
