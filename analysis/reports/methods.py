"""Descriptions of the models, priors and sampling, for a paper's methods section."""

from collections.abc import Iterator, Mapping

from dpzoo.models import __version__
from dpzoo.models.model import Model
from dpzoo.models.results import Fit

from ..diagnostics.asymmetry import ASYMMETRY_CHECK, run_asymmetry_test
from ..diagnostics.regression_data import can_pool_classically
from ..findings.findings import Findings
from ..formatting.display import (
    DisplayLabels,
    describe_roles,
    format_list,
    format_percent,
    get_fit_title,
    group_by_text,
)
from ..formatting.model_descriptions import describe_effects, describe_likelihood
from ..formatting.output import wrap_paragraph
from ..messages.frequentist import CLASSICAL_METHODS_TEXT, COUNT_METHODS_TEXT, ROBUST_METHODS_TEXT
from ..messages.reading import describe_schema

_ARGUMENT_DESCRIPTIONS = {
    "gamma": "A gamma prior has a shape and a rate.",
    "lognormal": "A lognormal prior has the mean and SD of the logarithm.",
}
_ENGINE_DESCRIPTIONS = {
    "gibbs": "dpzoo's compiled Markov chain sampler",
    "pymc": "NUTS (PyMC and nutpie)",
}


def describe_methods(findings: Findings) -> Iterator[str]:
    """Yield paragraphs on the models, priors, estimands, checks and software."""
    fits, model = findings.fits, findings.model
    distributions = [fit.model.distribution for fit in fits.values()]
    units = DisplayLabels.from_model(model).format_count(model.n_units)
    sentences = [f"We analysed {units} {describe_likelihood(model.likelihood).method}"]
    sentences += _describe_design(
        model, any(fit.model.predictor.is_nested for fit in fits.values())
    )
    if len(fits) > 1:
        sentences.append(describe_roles(list(fits)))
    sentences += dict.fromkeys(map(describe_effects, distributions))
    yield " ".join(sentences)
    if reading := describe_schema(model.table.schema):
        yield reading
    yield " ".join(describe_priors(fits))
    estimands = "We report the mean of the distribution of effects (pop_mean) and its SD (pop_sd)"
    if not any(distribution.has_heterogeneity for distribution in distributions):
        estimands = "We report the common effect (pop_mean)"
    if any(distribution.is_clustered for distribution in distributions):
        estimands += "; mu0 and tau are those of a Dirichlet process's base measure"
    yield (
        f"{estimands}. Estimates are posterior medians with "
        f"{format_percent(findings.prob)} equal-tailed "
        "credible intervals."
    )
    checks = " ".join(_describe_checks(findings))
    if checks:
        yield checks
    yield f"The analysis used dpzoo {__version__}. {describe_sampling(fits)}"


def _describe_design(model: Model, is_nested: bool) -> Iterator[str]:
    predictor, labels = model.predictor, DisplayLabels.from_model(model)
    if predictor.terms:
        yield f'The fixed terms had the formula "{predictor.options["fixed"]}".'
    if is_nested:
        yield (
            f"The {predictor.n_rows:,} effects were nested within the {labels.units}, and under "
            f"random effects normally distributed about their {labels.unit}'s mean with SD "
            "tau_within."
        )


def describe_priors(fits: Mapping[str, Fit]) -> Iterator[str]:
    priors = group_by_text({name: fit.model.prior_lines for name, fit in fits.items()})
    priors_by_titles: dict[str, list[str]] = {}
    for prior, fit_names in priors:
        priors_by_titles.setdefault(format_list(map(get_fit_title, fit_names)), []).append(prior)
    verb = "also set" if "" in priors_by_titles else "set"  # "" is the key of the shared priors
    for titles, group in sorted(priors_by_titles.items(), key=lambda item: bool(item[0])):
        opening = f"With {titles} we {verb}" if titles else "The priors were"
        yield f"{opening} {format_list(group, len(group))}."
    yield "Every scale is a standard deviation."
    families = {prior.family for fit in fits.values() for prior in fit.model.priors.values()}
    yield from (text for family, text in _ARGUMENT_DESCRIPTIONS.items() if family in families)
    yield from _describe_data_scaled_priors({name: fit.model for name, fit in fits.items()})
    if any("_scaled" in prior for prior, _ in priors):
        yield "Priors named _scaled are on the coefficients of centred, scaled covariates."


def _describe_data_scaled_priors(models: Mapping[str, Model]) -> Iterator[str]:
    """Name the priors that were scaled from the data, and the models if not all that have one."""
    names_by_scope: dict[str, list[str]] = {}
    for name in dict.fromkeys(name for model in models.values() for name in model.priors):
        fit_names = [key for key, model in models.items() if name in model.priors]
        scaled = [key for key in fit_names if name in models[key].data_scaled_priors]
        if scaled:
            scope = "" if scaled == fit_names else format_list(map(get_fit_title, scaled))
            names_by_scope.setdefault(scope, []).append(name)
    for scope, names in names_by_scope.items():
        opening = f"With {scope}, the" if scope else "The"
        if len(names) == 1:
            subject = f"prior on {names[0]} was a default"
        else:
            subject = f"priors on {format_list(names, len(names))} were defaults"
        yield f"{opening} {subject} scaled from the data, not specified in advance."


def _describe_checks(findings: Findings) -> Iterator[str]:
    model, unit = findings.model, DisplayLabels.from_model(findings.model).unit
    if can_pool_classically(model):
        yield CLASSICAL_METHODS_TEXT
        if model.predictor.n_rows > model.n_units:
            yield ROBUST_METHODS_TEXT
        if len(model.likelihood.arms) > 1:
            yield COUNT_METHODS_TEXT
        yield "I² is the heterogeneity variance over its sum with a typical sampling variance."
    test = findings.failures.run_step(
        ASYMMETRY_CHECK, lambda: run_asymmetry_test(model, findings.prob)
    )
    if test:
        yield test.methods_text
    if findings.predictive_fit:
        yield (
            f"We compared the models by leave-one-{unit}-out cross-validation, with the left-out "
            f"{unit}'s random effects integrated out, by Pareto-smoothed importance sampling or, "
            "where that failed, by refitting."
        )


def format_priors(models: Mapping[str, Model]) -> str:
    """Format the priors one per line, naming the `models` of any prior that not all share."""
    priors = group_by_text({name: model.prior_lines for name, model in models.items()})
    lines = [f"{prior} ({', '.join(names)})" if names else prior for prior, names in priors]
    listing = "\n  ".join(["Priors (scales are SDs):", *lines])
    return "\n".join([listing, *map(wrap_paragraph, _describe_data_scaled_priors(models))])


def describe_sampling(fits: Mapping[str, Fit]) -> str:
    """Describe each fit's chains, draws, engine and seed, and the convergence checks' outcome."""
    titles_by_run: dict[str, list[str]] = {}
    for name, fit in fits.items():
        chain_count, draw_count = fit.shape
        chains = "1 chain" if chain_count == 1 else f"{chain_count} chains"
        engine = _ENGINE_DESCRIPTIONS.get(fit.engine, fit.engine)
        run = f"{chains} of {draw_count:,} draws from {engine}"
        if fit.seed is not None:
            run += f", seed {fit.seed}"
        titles_by_run.setdefault(run, []).append(get_fit_title(name))
    runs = "; ".join(f"{run}, for {format_list(titles)}" for run, titles in titles_by_run.items())
    failed_titles = [get_fit_title(name) for name, fit in fits.items() if fit.diagnostics]
    outcome = f"failed with {format_list(failed_titles)}" if failed_titles else "passed"
    return f"We kept {runs}. The checks of convergence {outcome}."
