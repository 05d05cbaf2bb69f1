"""Plots of the co-clustering matrix and the number of clusters, for DP and mixture effects."""

from itertools import groupby

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from ..estimands.clustering import Clustering, clustering
from ..estimands.fits import Traces, get_clustered_fit
from ..estimands.prior_posterior import (
    compute_posterior_cluster_pmf,
    compute_prior_cluster_pmf,
)
from ..formatting.display import DisplayLabels
from .style import (
    COLORS,
    FULL_WIDTH,
    NARROW_WIDTH,
    TEXT_COLOR,
    apply_plot_style,
    create_figure,
    escape_label,
)

_MAX_LABELED_UNITS = 50


@apply_plot_style
def plot_coclustering(traces: Traces) -> Figure:
    """Plot the posterior probability that each pair of units is in the same cluster.

    Parameters
    ----------
    traces : xarray.DataTree or dict of str to xarray.DataTree
        A trace with DP or mixture effects, or several by name of which exactly one has them.

    Returns
    -------
    matplotlib.figure.Figure
        A heat map, with the point partition of `clustering` outlined.
    """
    fit = get_clustered_fit(traces)
    result, unit_count = clustering(fit), fit.model.n_units
    figure = create_figure(
        float(np.clip(2 + 0.13 * unit_count, 3, 5.8)),
        NARROW_WIDTH if unit_count <= 30 else FULL_WIDTH,
    )
    axes = figure.subplots()
    image = axes.imshow(
        result.similarity.to_numpy()[np.ix_(result.order, result.order)],
        cmap="Blues",
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="none" if unit_count <= 300 else "auto",
    )
    start = -0.5
    for _, members in groupby(result.partition.iloc[result.order]):
        size = len(list(members))
        outline = Rectangle((start, start), size, size, fill=False, clip_on=False)
        outline.set(edgecolor=COLORS[1], linewidth=2 if unit_count <= _MAX_LABELED_UNITS else 1.2)
        axes.add_patch(outline)
        start += size
    if unit_count <= _MAX_LABELED_UNITS:
        names = [escape_label(fit.unit_labels[unit], 24) for unit in result.order]
        font_size = 8 if unit_count <= 30 else 6.5
        axes.set_yticks(
            range(unit_count), [f"{name}  ({i})" for i, name in enumerate(names, 1)], size=font_size
        )
        positions = range(0, unit_count, 1 + unit_count // 16)
        axes.set_xticks(positions, [str(position + 1) for position in positions], size=font_size)
    else:
        axes.set(
            xticks=[],
            yticks=[],
            ylabel=(
                f"{DisplayLabels.from_model(fit.model).format_count(unit_count)}, "
                "ordered by similarity"
            ),
        )
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_title(_format_title(result), size=8)
    noun = "effect" if fit.model.distribution.is_discrete else "group"
    figure.colorbar(image, label=f"P(same {noun})")
    return figure


def _format_title(result: Clustering) -> str:
    labels = result.partition.to_numpy()
    within_similarity = result.similarity.to_numpy()[np.triu(labels[:, None] == labels, 1)]
    suffix = (
        f"; mean P within clusters, {within_similarity.mean():.2f}"
        if within_similarity.size
        else ""
    )
    noun = "clusters" if labels.max() > 1 else "cluster"
    return f"Point partition: {labels.max()} {noun}{suffix}"


@apply_plot_style
def plot_cluster_count(traces: Traces) -> Figure:
    """Plot the prior and posterior distributions of the number of clusters.

    Parameters
    ----------
    traces : xarray.DataTree or dict of str to xarray.DataTree
        A trace with DP or mixture effects, or several by name of which exactly one has them.

    Returns
    -------
    matplotlib.figure.Figure
        The posterior as bars, and the prior as a line.
    """
    fit = get_clustered_fit(traces)
    prior_pmf = compute_prior_cluster_pmf(fit.model)
    posterior_pmf = compute_posterior_cluster_pmf(fit)
    support = np.flatnonzero(
        np.maximum(prior_pmf / prior_pmf.max(), posterior_pmf / posterior_pmf.max()) > 0.002
    )
    cluster_counts = np.arange(support[0], support[-1] + 1)
    figure = create_figure(2.6, NARROW_WIDTH)
    axes = figure.subplots()
    prior_mean, posterior_mean = (pmf @ np.arange(len(pmf)) for pmf in (prior_pmf, posterior_pmf))
    axes.bar(
        cluster_counts,
        posterior_pmf[cluster_counts],
        color=COLORS[1],
        alpha=0.75,
        label=f"posterior (mean {posterior_mean:.1f})",
    )
    line_format = "o-" if len(cluster_counts) < 60 else "-"
    axes.plot(
        cluster_counts,
        prior_pmf[cluster_counts],
        line_format,
        label=f"prior (mean {prior_mean:.1f})",
        color=TEXT_COLOR,
        mfc="white",
        linewidth=1,
        markersize=4,
    )
    axes.xaxis.set_major_locator(MaxNLocator(13, integer=True, min_n_ticks=1))
    units_text = DisplayLabels.from_model(fit.model).format_count(fit.model.n_units)
    axes.set(xlabel=f"Number of clusters among {units_text}", ylabel="Probability")
    figure.legend(loc="outside upper center", ncols=2)
    return figure
