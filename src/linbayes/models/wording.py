"""A regression's prior and diagnostics in words, for `summary()`."""

from linbayes.core.errors import listed
from linbayes.inference.fit import RegressionFit
from linbayes.inference.posterior import Posterior
from linbayes.inference.prior import WEAK, Prior
from linbayes.models.coefficient_table import constant_features

_SOLVERS = {
    "dense": "dense Cholesky",
    "block": "block elimination of the largest category",
    "dual": "dual, in the span of the rows",
    "iterative": "iterative",
    "diagonal": "diagonal, as release 0.2.0 fitted it. Its sds may be far too small, so fit again",
}
_SANDWICHES = {
    "rows": "relative, with sandwich intervals",
    "batches": "relative, with sandwich intervals from each batch's own residuals, which can be a quarter too narrow",
    "none": "relative. There are too many coefficients for a sandwich, so the intervals are the model's own",
}
_MOST_NAMED = 12


def references(fit: RegressionFit) -> dict[str, str]:
    design = fit.design
    names = (design.schema.name(design.column_of[feature]) for feature in fit.contrasts.references)
    return dict(zip(names, (design.names[feature] for feature in fit.contrasts.references), strict=True))


def of_levels(fit: RegressionFit) -> dict[str, str]:
    facts = {}
    if len(constant := constant_features(fit)):
        facts["Constant, so not estimated"] = listed([fit.design.names[at] for at in constant[: _MOST_NAMED + 1]])
    if named := list(references(fit).values()):
        more = len(named) - _MOST_NAMED
        facts["Reference levels"] = ", ".join(named[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)
    for index, term in enumerate(fit.design.categories):
        if term.is_group and term.role.kind == "plain":
            sd = fit.predictor.unseen_variances[index] ** 0.5
            within = ". Other slopes are those within its levels" * any(
                each.column == term.column for each in fit.design.means
            )
            facts[f"Group {fit.design.schema.name(term.column)}"] = f"{term.size:,} levels, with sd {sd:.3g}{within}"
    return facts | (_of_components(fit) if fit.design.has_written_components else {})


def _of_components(fit: RegressionFit) -> dict[str, str]:
    """A line for each of a formula's groups, smooths and texts."""
    design = fit.design
    facts = {}
    plain = {design.schema.name(term.column) for term, _ in design.plain_groups}
    for index, component in enumerate(design.components):
        [at, *_] = component.parts
        count = at.stop - at.start
        if component.kind == "smooth":
            freedom = fit.posterior.freedom[index]
            facts[f"Smooth {component.name}"] = f"{freedom:.1f} effective degrees of freedom, beside any straight line"
        elif component.name not in plain:
            own = [
                (name, row)
                for name, row in fit.hyperparameters.items()
                if name.endswith((f"({component.name})", f"| {component.name})"))
            ]
            values = "".join(
                f"; {name} {row[3]:.3g}" + f" ({row[2]:.3g} to {row[4]:.3g})" * (not design.is_flat)
                for name, row in own
            )
            facts[f"{component.kind.capitalize()} {component.name}"] = (
                f"{count:,} {'levels' if component.kind == 'group' else 'words'}{values}"
            )
    return facts


def of_prior(prior: Prior) -> str:
    kind = "weak" if prior.scale >= WEAK else "mild shrinkage" if prior.scarcity < 1 else "evidence"
    words = {
        "flat": "flat (maximum likelihood)",
        "normal": "normal, as given",
        "auto": f"auto ({kind}), with an sd of at least {prior.scale:.3g} per typical step of each column",
        "weak": f"weak, sd {WEAK} per typical step of each column",
        "evidence": f"evidence, sd {prior.scale:.3g} per typical step of each column",
        "ard": f"ard, a scale for each column around {prior.scale:.3g} per typical step",
    }[prior.name]
    caution = ". There are so few rows for the columns that slopes are shrunk, and an interval may miss a real effect"
    return words + caution * (prior.scarcity > 0.5)


def of_method(posterior: Posterior) -> dict[str, str]:
    diagnostics = posterior.diagnostics
    solver = _SOLVERS[diagnostics.solver]
    if diagnostics.sd_error == float("inf"):
        solver += ". The sds are too small, by an unknown factor: the prior is too vague for them to be estimated"
    elif diagnostics.sd_error is not None:
        solver += f". The sds are estimates, with a typical error of {max(diagnostics.sd_error, 0.001):.1%}"
    kind = diagnostics.sandwich
    weights = {"Weights": _SANDWICHES.get(kind, f"relative, with sandwich intervals from {kind}")} if kind else {}
    is_stretched = diagnostics.stretch is not None and diagnostics.stretch > 1.005
    method = _rung(posterior) + (
        f", stretched {diagnostics.stretch:.3g} times by leave-one-out" if is_stretched else ""
    )
    return {"Method": method, "Solver": solver} | weights


def _rung(posterior: Posterior) -> str:
    found = posterior.diagnostics
    match found.method:
        case "exact":
            if posterior.noise is not None and posterior.noise.freedom is not None:
                return "restricted maximum likelihood (REML)"
            is_known = posterior.noise is not None and len(posterior.noise.variances) == 1
            return "exact, with the noise " + ("known" if is_known else "integrated out")
        case "least squares":
            return "least squares, with Student's t"
        case "corrected":
            return "Laplace, with its mean corrected for skew (no row is influential)"
        case "laplace" if found.mean_error is None:
            return "Laplace"
        case "laplace":
            evidence = f"skewness below {found.skewness_bound:.2g}, means within about {found.mean_error:.1g} sd"
            return f"Laplace, which is enough here ({evidence})"
    words = f"expectation propagation on {found.rows:,} rows"
    if posterior.cloud is not None:
        words += ", then Hamiltonian Monte Carlo for the skew" + " and the predictions" * posterior.cloud.predicts
    is_measured = found.skewness is not None
    skew = f"greatest skewness {found.skewness:.2f}" if is_measured else f"skewness below {found.skewness_bound:.2g}"
    return f"{words} (last change {found.last_change:.1g} sd, {skew})"
