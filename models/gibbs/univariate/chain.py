"""Initializing a univariate sampler from a model, and transforming its draws back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline
from ...likelihoods.error_correlation import RowRotation
from ...model import Model
from ...priors.base import Prior
from ...priors.real import Fixed
from ..adaptive_proposal import restart_adaptation
from ..hierarchy_spec import create_hierarchy_spec
from ..partition.random_measure import create_trace_buffers
from ..partition.state import Partition, create_partition
from ..prior_records import (
    FIXED,
    NORMAL,
    PriorRecord,
    clip_to_support,
    create_prior_record,
)
from ..student_t import draw_initial_df
from ..thinning import has_antithetic_draws
from .antithetic_tau import allocate_knots
from .binned_mixture import (
    BinnedMixture,
    assign_bins,
    create_binned_mixture,
)
from .hierarchy import (
    PARAMS_DTYPE,
    UnivariateHierarchy,
    UnivariatePriors,
)
from .marginal_mixture_update import SWEEPS_PER_MIXTURE_UPDATE
from .messages import GaussianMessages
from .mode_search import (
    build_reallocation,
    has_too_few_atoms,
    supports_reallocation,
)
from .moderators import ModeratorState, create_moderator_state
from .prior_components import (
    PriorComponents,
    create_prior_components,
    set_component,
)
from .reallocation import Reallocation
from .recording import (
    NU0_COLUMN,
    ROW_SD_COLUMN,
    TAU_NU_COLUMN,
    UnivariateOutput,
)
from .scale_updates import select_scale_moves
from .skew_t import (
    SkewTState,
    create_skew_t_state,
    get_parameters,
    set_conditional_prior,
)

# The marginal mixture update is disabled if a pilot run accepts too few of its proposals.
PILOT_PROPOSAL_COUNT, MIN_PILOT_ACCEPTANCES = 20, 3
# The reallocation update's tables are built in each round, of this many proposals on average.
REALLOCATION_ROUND_COUNT, PROPOSALS_PER_ROUND = 2, 200
UNUSED_PRIOR = PriorRecord(FIXED, 1.0, 1.0)  # for a parameter that the model lacks
# between_share is kept this far from 0 and 1, so that every level has a positive scale.
_SHARE_MARGIN = 1e-14
# A common effect is sampled with this tau, relative to the smallest error, for the same reason.
_COMMON_TAU = 1e-10
_CACHE_BLOCK_ELEMENTS = 2**15  # permuting this many numbers at a time stays in the CPU's cache
# The variables that centering the moderators shifts.
_LOCATION_VARIABLES = ("mu0", "pop_mean", "theta_new", "theta", "component_mean", "theta_row")
_NUISANCE_COLUMNS = {
    "sigma": ROW_SD_COLUMN,
    "tau_within": ROW_SD_COLUMN,
    "nu0": NU0_COLUMN,
    "tau_nu": TAU_NU_COLUMN,
}


def create_hierarchy(
    rng: Generator,
    priors: UnivariatePriors,
    partition: Partition,
    unit_index: np.ndarray,
    rows: GaussianMessages,
    data_scale: float,
    *,
    is_nested: bool = False,
    has_unknown_sigma: bool = False,
    is_mixture: bool = False,
    is_student_t: bool = False,
) -> UnivariateHierarchy:
    """Create a hierarchy with random initial values; `data_scale` is the rows' approximate SD."""
    unit_count, capacity = len(partition.label), len(partition.weight)
    has_grouped_rows = is_nested or len(unit_index) > unit_count
    data_center = float(rows.precision @ rows.mean / rows.precision.sum())
    mu0 = clip_to_support(priors.mu0, data_center + data_scale * rng.normal())
    tau = clip_to_support(priors.tau, data_scale * rng.lognormal())
    row_sd = clip_to_support(priors.row_sd, data_scale * rng.lognormal())
    between_share = 1.0
    if is_mixture:
        between_share = clip_to_support(priors.between_share, rng.uniform(0.1, 0.9))
        between_share = min(max(between_share, _SHARE_MARGIN), 1 - _SHARE_MARGIN)

    params = np.zeros(1, PARAMS_DTYPE)[0]
    params["mu0"] = mu0
    params["mu0_prior_a"], params["mu0_prior_b"] = priors.mu0.a, priors.mu0.b
    params["base_sd"] = tau * math.sqrt(between_share)
    params["component_sd"] = tau * math.sqrt(1 - between_share)
    params["row_sd"] = row_sd
    params["df"] = draw_initial_df(rng, priors.df)
    params["error_precision"] = row_sd**-2 if has_unknown_sigma else 1.0
    params["data_center"] = data_center
    params["data_scale"] = data_scale
    params["has_grouped_rows"] = has_grouped_rows
    params["is_nested"] = is_nested
    params["has_unknown_sigma"] = has_unknown_sigma
    params["is_mixture"] = is_mixture
    params["is_student_t"] = is_student_t

    units = (
        GaussianMessages(np.zeros(unit_count), np.zeros(unit_count)) if has_grouped_rows else rows
    )
    clusters = (
        GaussianMessages(np.zeros(capacity), np.zeros(capacity)) if partition.is_dp else units
    )
    return UnivariateHierarchy(
        params=params,
        priors=priors,
        scale_moves=select_scale_moves(priors, partition.is_dp, has_unknown_sigma),
        partition=partition,
        unit_index=unit_index,
        rows=rows,
        level_factors=np.ones(len(unit_index) + unit_count),
        row_weight=rows.precision.copy() if is_nested else rows.precision,
        units=units,
        unit_weight=np.zeros(unit_count) if is_mixture else units.precision,
        clusters=clusters,
        variance_factor=np.ones(capacity),
        location_shift=np.zeros(capacity),
        tau_knots=allocate_knots(),
        singleton_score=np.zeros(unit_count),
    )


@jit_inline
def initialize_conditional_priors(
    hierarchy: UnivariateHierarchy,
    moderators: ModeratorState | None,
    skew_t: SkewTState | None,
    components: PriorComponents | None,
) -> None:
    """Fill in the normal priors that hold given the latent variables of these optional parts."""
    if skew_t is not None:
        set_conditional_prior(hierarchy, skew_t, get_parameters(hierarchy, skew_t))
    if components is not None:
        for row, component in enumerate(components.current):
            set_component(hierarchy, moderators, components, row, component)


class UnivariateChain(ABC):
    """One chain; see `samplers.Chain`.

    The kernels see the rows sorted by unit, and moderators transformed so that mu0 and the
    coefficients are independent a priori. The moderators are centered if the prior is on
    `mu0_scaled`, expressed in the predictor's basis if it is on `beta_scaled`, and multiplied by
    their coefficients' prior SDs. With a `rotation`, `rows` are its independent rows.
    """

    mixture_move_factor: int  # see `assign_bins`; more moves pay if the likelihood is costly

    def __init__(
        self,
        model: Model,
        rng: Generator,
        init_single_cluster: bool,
        rows: GaussianMessages,
        data_scale: float,
        rotation: RowRotation | None = None,
    ) -> None:
        predictor, priors = model.predictor, model.priors
        hierarchy_spec = create_hierarchy_spec(model.distribution)
        self.rng, self.model, self.rotation = rng, model, rotation
        self.row_order = np.argsort(predictor.unit_of_row, kind="stable")
        self.offset = np.zeros(predictor.n_rows)  # X beta
        self.term_priors: list[Prior] = []
        self.moderators = self._initialize_moderators() if predictor.terms else None
        mu0_prior = priors.get("mu0") or priors["mu0_scaled"]
        row_sd_prior = priors.get("tau_within") or priors.get("sigma")
        hyperpriors = (
            mu0_prior,
            priors["tau"]
            if hierarchy_spec.has_heterogeneity
            else Fixed(_COMMON_TAU * min(data_scale, rows.precision.max() ** -0.5)),
            hierarchy_spec.between_fraction,
            row_sd_prior,
            hierarchy_spec.df,
        )
        self.hierarchy = create_hierarchy(
            rng,
            UnivariatePriors(
                *(create_prior_record(prior) if prior else UNUSED_PRIOR for prior in hyperpriors)
            ),
            create_partition(rng, predictor.n_units, hierarchy_spec, init_single_cluster),
            predictor.unit_of_row[self.row_order],
            GaussianMessages(
                rows.precision[self.row_order], rows.mean[self.row_order] - self.offset
            ),
            data_scale,
            is_nested=predictor.is_nested,
            has_unknown_sigma="sigma" in priors,
            is_mixture=hierarchy_spec.between_fraction is not None,
            is_student_t=hierarchy_spec.df is not None and hierarchy_spec.skew is None,
        )
        if rotation:
            self.hierarchy.level_factors[: predictor.n_rows] = (
                rotation.loading[self.row_order] ** -2
            )
        self.mixture = create_binned_mixture(self.hierarchy)
        self.components = create_prior_components(rng, mu0_prior, self.term_priors)
        self.skew_t = None
        if hierarchy_spec.skew:
            skew_prior = create_prior_record(hierarchy_spec.skew)
            self.skew_t = create_skew_t_state(rng, self.hierarchy, skew_prior)
        self.reallocation: Reallocation | None = None  # with None, numba does not compile it
        self.is_warmed_up = False

    def _initialize_moderators(self) -> ModeratorState:
        """Standardize the coefficients: beta = beta_prior_mean + beta_prior_factor @ N(0, I)."""
        predictor, priors = self.model.predictor, self.model.priors
        is_scaled = "beta" not in priors
        beta_prior = priors["beta_scaled" if is_scaled else "beta"]
        self.term_priors = beta_prior.split_elements("beta", predictor.terms)
        term_count = len(self.term_priors)
        basis = predictor.basis[1:, 1:] if is_scaled else np.eye(term_count)
        prior_means, prior_sds = np.transpose([prior.moments for prior in self.term_priors])
        self.beta_prior_mean = basis @ prior_means
        self.beta_prior_factor = basis * prior_sds
        self.moderator_center = np.zeros(term_count)
        if "mu0_scaled" in priors:  # the point at which every fixed term is 0 in the basis
            self.moderator_center = -np.linalg.solve(
                predictor.basis[1:, 1:].T, predictor.basis[0, 1:]
            )
        design = predictor.fixed_matrix
        if self.rotation:
            design = self.rotation.decorrelate_rows(design)
        design = design[self.row_order] - self.moderator_center
        self.offset += design @ self.beta_prior_mean
        return create_moderator_state(design @ self.beta_prior_factor, np.zeros(term_count))

    @abstractmethod
    def run_sweeps(self, out: UnivariateOutput, thin: int, warm_up: bool) -> None:
        """Fill `out` with every `thin`-th state, in the kernels' parameterization."""

    def advance(self, out: Mapping[str, np.ndarray], thin: int, warm_up: bool) -> None:
        scratch = {name: draws[:1] for name, draws in out.items()}
        if warm_up and self.skew_t is not None:
            restart_adaptation(self.skew_t.proposal)
        if warm_up and self.mixture is not None:
            self._warm_up_mixture(self.mixture, scratch)
            warm_up = False
        elif warm_up and supports_reallocation(self.hierarchy.partition):
            self._warm_up_reallocation(scratch)
            warm_up = False
        self._sample_draws(out, thin, warm_up)

    def _warm_up_reallocation(self, scratch: Mapping[str, np.ndarray]) -> None:
        """Warm up, and enable the reallocation update if the atoms are too few for the data.

        A repeated warm-up, which follows a large R-hat, always enables it.
        """
        self._sample_draws(scratch, 1, warm_up=True)
        if self.is_warmed_up or has_too_few_atoms(self.hierarchy, self.moderators is not None):
            sweep_count = PROPOSALS_PER_ROUND * self.hierarchy.partition.truncation_level
            for index in range(REALLOCATION_ROUND_COUNT):
                self.reallocation = build_reallocation(self.rng, self.hierarchy, self.moderators)
                # A beta far from every center has so large a weight W that it would never move.
                status = self.reallocation.status
                status["is_initializing"] = index == 0 and self.moderators is not None
                self._sample_draws(scratch, sweep_count, warm_up=False)
                status["is_initializing"] = False
                self._sample_draws(scratch, 1, warm_up=True)  # refits a surrogate
        self.is_warmed_up = True

    def _warm_up_mixture(self, mixture: BinnedMixture, scratch: Mapping[str, np.ndarray]) -> None:
        """Warm up, bin the units by their messages, and run the mixture update's pilot."""
        self._sample_draws(scratch, 1, warm_up=True)
        assign_bins(mixture, self.hierarchy, self.mixture_move_factor)
        self._sample_draws(scratch, PILOT_PROPOSAL_COUNT * SWEEPS_PER_MIXTURE_UPDATE, warm_up=False)
        if mixture.status["accepted_count"] < MIN_PILOT_ACCEPTANCES:
            mixture.status["bin_count"] = 0

    def _restore_rows(self, values: np.ndarray) -> None:
        """Undo the sorting and any rotation of the rows of `values` (draw, row), in place."""
        inverse_order = np.argsort(self.row_order)
        if self.rotation:
            self.rotation.restore_rows(values, inverse_order)
        elif (np.diff(inverse_order) < 0).any():
            block_size = max(_CACHE_BLOCK_ELEMENTS // len(inverse_order), 1)
            for start in range(0, len(values), block_size):
                block = values[start : start + block_size]
                block[:] = block.take(inverse_order, axis=1)

    def _sample_draws(self, out: Mapping[str, np.ndarray], thin: int, warm_up: bool) -> None:
        """Fill `out` with draws in the model's parameterization and row order."""
        draw_count = len(out["mu0"])
        nuisance, placeholder = np.empty((draw_count, 3)), np.empty((draw_count, 0))
        theta_row, nu = out.get("theta_row", placeholder), out.get("nu", placeholder)
        output = UnivariateOutput(create_trace_buffers(out), nuisance, out["beta"], theta_row, nu)
        self.hierarchy.params["is_antithetic"] = (
            has_antithetic_draws(self.model, thin) and self.hierarchy.priors.mu0.family == NORMAL
        )
        self.run_sweeps(output, thin, warm_up)
        for name, column in _NUISANCE_COLUMNS.items():
            if name in out:
                out[name][:] = nuisance[:, column]
        if self.hierarchy.params["has_grouped_rows"]:
            for values in (theta_row, nu):
                if values.size:
                    self._restore_rows(values)
        if self.moderators is not None:
            out["beta"][:] = self.beta_prior_mean + out["beta"] @ self.beta_prior_factor.T
            shift = out["beta"] @ self.moderator_center
            for name in _LOCATION_VARIABLES:
                if name in out:
                    out[name][:] -= shift if out[name].ndim == 1 else shift[:, None]
        if not self.model.distribution.has_heterogeneity:
            out["theta_new"][:], out["theta"][:] = out["mu0"], out["mu0"][:, None]
