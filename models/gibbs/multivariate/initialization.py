"""A random initial state and initial preconditioners for the multivariate samplers."""

import numpy as np
from numpy.random import Generator

from ...model import Model
from ...predictors.covariance_prior import CovariancePrior, create_covariance_prior
from ...predictors.hyperpriors import compute_mean_prior
from ...predictors.longitudinal import LongitudinalPredictor
from ...priors.real import Fixed
from ..hierarchy_spec import HierarchySpec, create_hierarchy_spec
from ..partition.state import create_partition
from ..prior_records import (
    FIXED,
    PriorRecord,
    clip_to_support,
    create_prior_record,
)
from ..student_t import draw_initial_df
from .covariance import UnconstrainedPrior, unconstrain_factors
from .hierarchy import (
    SCALARS_DTYPE,
    FixedEffectLevel,
    MultivariateState,
    VarianceParameters,
)
from .regressions import allocate_regressions
from .scale_proposals import (
    Preconditioners,
    create_preconditioner,
    fit_preconditioner,
)


def initialize_state(
    rng: Generator,
    model: Model,
    design: LongitudinalPredictor,
    init_single_cluster: bool,
    origin: np.ndarray,
    outcome_scale: float,
) -> tuple[MultivariateState, Preconditioners]:
    """Return a state whose sufficient statistics are still zero, and its preconditioners.

    (mu0, beta) is measured from `origin`. tau and sigma start near outcome_scale / 2.
    """
    hierarchy_spec, priors = create_hierarchy_spec(model.distribution), model.priors
    partition = create_partition(rng, design.n_units, hierarchy_spec, init_single_cluster)
    sigma_prior = create_prior_record(priors.get("sigma", Fixed(1.0)))
    cov_prior = create_covariance_prior(design, priors)
    x, is_free, preconditioners = _initialize_scales(rng, outcome_scale, cov_prior, sigma_prior)
    variance = _create_variance_parameters(rng, x, is_free, cov_prior, sigma_prior, hierarchy_spec)

    n, p, d = design.n_units, design.n_coefs, len(design.basis)
    subjects = allocate_regressions(p, d + 1, n)
    messages = allocate_regressions(p, d + 1, n) if variance.has_subject_effects else subjects
    clusters = allocate_regressions(p, d + 1, len(partition.size)) if partition.is_dp else messages
    prior_mean, prior_factor = compute_mean_prior(design, priors)
    data_gram, subject_gram, marginal_gram = np.zeros((3, d + 1, d + 1))
    fixed = FixedEffectLevel(
        coefficients=prior_mean - origin,
        prior_mean=prior_mean - origin,
        prior_factor=prior_factor,
        regression=allocate_regressions(d, d + 1, 1),
        data_gram=data_gram,
        subject_gram=subject_gram,
        marginal_gram=marginal_gram,
        observation_count=design.n_rows,
    )
    state = MultivariateState(partition, subjects, messages, clusters, fixed, variance)
    return state, preconditioners


def _initialize_scales(
    rng: Generator, outcome_scale: float, cov_prior: CovariancePrior, sigma_prior: PriorRecord
) -> tuple[np.ndarray, np.ndarray, Preconditioners]:
    """Return x, the mask of its free entries, and preconditioners fitted to random points near it.

    The points are isotropic on the sampler's basis. On the prior's basis they may lie on a very
    narrow ridge, as when time is in calendar years.
    """
    p = len(cov_prior.tau)
    point_count = 8 * (p + 1) ** 2
    initial_sds = outcome_scale / 2 * np.exp(rng.normal(0, 0.5, p + 1))
    factors = initial_sds[:p, None] * (np.eye(p) + rng.normal(0, 0.3, (point_count, p, p)))
    log_sigma = np.log(initial_sds[p]) + rng.normal(0, 0.3, point_count)
    prior_basis_points = unconstrain_factors(cov_prior.from_internal @ factors, log_sigma)
    x, is_free = _project_onto_support(prior_basis_points.mean(axis=0), cov_prior, sigma_prior)

    sqrt_basis = np.linalg.inv(cov_prior.from_internal) if is_free[:-1].all() else np.eye(p)
    preconditioners = Preconditioners(
        log_sd=create_preconditioner(np.eye(p), is_free, use_sqrt=False),
        sqrt_sd=create_preconditioner(sqrt_basis, is_free, use_sqrt=True),
        local=create_preconditioner(sqrt_basis, is_free, use_sqrt=True),
    )
    for preconditioner in preconditioners:
        if preconditioner.changes_basis:
            points = unconstrain_factors(factors.copy(), log_sigma)
        else:
            points = prior_basis_points
        points = np.where(is_free, points, x)
        sqrt_columns = slice(preconditioner.sqrt_count)
        points[:, sqrt_columns] = np.exp(points[:, sqrt_columns] / 2)
        fit_preconditioner(preconditioner, points, previous_weight=0.0)
    return x, is_free, preconditioners


def _create_variance_parameters(
    rng: Generator,
    x: np.ndarray,
    is_free: np.ndarray,
    cov_prior: CovariancePrior,
    sigma_prior: PriorRecord,
    hierarchy_spec: HierarchySpec,
) -> VarianceParameters:
    """Draw initial values of between_share and df, and combine them with `x` and the priors."""
    p = len(cov_prior.tau)
    prior = UnconstrainedPrior(
        sd_priors=np.array([*map(create_prior_record, cov_prior.tau), sigma_prior], float),
        eta=cov_prior.eta - (cov_prior.df + p + 1) / 2 if cov_prior.df else cov_prior.eta,
        df=cov_prior.df,
        psi=cov_prior.psi,
        to_internal=np.linalg.inv(cov_prior.from_internal),
        cholesky=np.zeros((p, p)),
        scratch=np.zeros(p),
    )
    share_prior = create_prior_record(hierarchy_spec.between_fraction or Fixed(1.0))
    df_prior = create_prior_record(hierarchy_spec.df or Fixed(1.0))
    between_share = clip_to_support(share_prior, rng.uniform(0.2, 0.8))
    df = draw_initial_df(rng, df_prior)
    cov_factor, between_factor, within_factor = np.zeros((3, p, p))
    return VarianceParameters(
        scalars=np.array([(between_share, df, 1.0, 0.0)], SCALARS_DTYPE)[0],
        prior=prior,
        share_prior=share_prior,
        df_prior=df_prior,
        is_student_t=hierarchy_spec.df is not None,
        has_subject_effects=bool(between_share < 1),
        all_tau_free=bool(is_free[:p].all()),
        free_indices=np.flatnonzero(is_free[:-1]),
        x=x,
        proposed_x=x.copy(),
        cov_factor=cov_factor,
        between_factor=between_factor,
        within_factor=within_factor,
        scratch=np.zeros((3, p, p)),
    )


def _project_onto_support(
    x: np.ndarray, cov_prior: CovariancePrior, sigma_prior: PriorRecord
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nearest x in the prior's support, and the mask of its free entries."""
    p, is_free = len(cov_prior.tau), np.ones(len(x), bool)
    sd_priors = {-1: sigma_prior}  # by index in x
    if not cov_prior.df:
        sd_priors.update(enumerate(map(create_prior_record, cov_prior.tau)))
    for j, sd_prior in sd_priors.items():
        x[j] = np.log(clip_to_support(sd_prior, np.exp(x[j])))
        is_free[j] = sd_prior.family != FIXED
    if cov_prior.corr is not None:
        cholesky = np.linalg.cholesky(cov_prior.corr)
        x[p:-1] = unconstrain_factors(cholesky[None], np.zeros(1))[0, p:-1]
        is_free[p:-1] = False
    return x, is_free
