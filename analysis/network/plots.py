"""The figures of a network, from its traces."""

from matplotlib.figure import Figure

from dpzoo.models.errors import InputError, suggest_name
from dpzoo.models.model import Model
from dpzoo.models.predictors.covariates import CovariatePoint

from ..estimands.fits import Traces, get_primary_fit
from .analysis import NetworkAnalysis
from .effects import convert_to_network_fits, require_network
from .figures.forests import draw_forest
from .figures.graph import draw_graph
from .figures.league import draw_league
from .figures.ranks import draw_ranks
from .geometry import NetworkGeometry
from .ranking import validate_better
from .sentences import describe_covariate_values


def plot_network(models: Model | Traces) -> Figure:
    """Plot the graph of a network: its treatments, joined where studies compare them directly.

    Parameters
    ----------
    models : NetworkMeta, trace, or dict of those by name
        A model, which need not have been fitted, or its trace. Of several, the first is used.

    Returns
    -------
    matplotlib.figure.Figure
        A node's area is in proportion to its participants or, if the data lack those, its studies.
        An edge's width is in proportion to its studies.
    """
    source = next(iter(models.values())) if isinstance(models, dict) and models else models
    if not isinstance(source, Model):
        source = get_primary_fit(convert_to_network_fits(source)).model
    return draw_graph(NetworkGeometry.from_model(require_network(source)))


def plot_network_forest(
    traces: Traces,
    prob: float = 0.95,
    *,
    comparator: str | None = None,
    better: str | None = None,
    at: CovariatePoint | None = None,
    narrow: bool = False,
) -> Figure:
    """Plot every treatment of a network against one, with credible and prediction intervals.

    `plot_forest` calls this for the traces of a network.

    Parameters
    ----------
    traces : trace, or dict of traces by name
        Fits of `NetworkMeta`. The first is plotted.
    prob : float, default 0.95
        The probability of the equal-tailed intervals.
    comparator : str, optional
        The treatment to compare the others with. By default, the model's reference.
    better : {"lower", "higher"}, optional
        Which values are better. The best then comes first, and the sides say what they favour.
    at : dict, optional
        The covariate values, as for `compare_treatments`.
    narrow : bool, default False
        Whether to omit the columns of counts and prediction intervals, for a slide or a phone.

    Returns
    -------
    matplotlib.figure.Figure
        One axes, between columns of text.
    """
    analysis = NetworkAnalysis(convert_to_network_fits(traces), prob, better, at)
    name = analysis.reference if comparator is None else comparator
    if name not in analysis.treatments:
        raise InputError(
            f"comparator must be a treatment, not {name!r}; "
            f"{suggest_name(name, analysis.treatments)}",
            code="unknown_treatment",
        )
    return create_forest_figure(analysis, analysis.treatments.index(name), narrow)


def plot_league(
    traces: Traces,
    prob: float = 0.95,
    *,
    better: str | None = None,
    at: CovariatePoint | None = None,
) -> Figure:
    """Plot the league table of a network: each column's treatment against each row's.

    The cells show medians and intervals for up to about 12 treatments, medians for up to about 22,
    and only colours beyond that.

    Parameters
    ----------
    traces : trace, or dict of traces by name
        Fits of `NetworkMeta`. The first is plotted.
    prob : float, default 0.95
        The probability of the equal-tailed intervals.
    better : {"lower", "higher"}, optional
        Which values are better, to put the best first. By default, the lowest is first.
    at : dict, optional
        The covariate values, as for `compare_treatments`.

    Returns
    -------
    matplotlib.figure.Figure
        A triangle of cells coloured by their medians, with the treatments on its diagonal.
    """
    return create_league_figure(NetworkAnalysis(convert_to_network_fits(traces), prob, better, at))


def plot_ranks(
    traces: Traces,
    better: str | None = None,
    prob: float = 0.95,
    *,
    at: CovariatePoint | None = None,
) -> Figure:
    """Plot the probability of every rank for each treatment of a network.

    Parameters
    ----------
    traces : trace, or dict of traces by name
        Fits of `NetworkMeta`. The first is plotted.
    better : {"lower", "higher"}
        Which values of the outcome are better. It is required, since the data cannot show it.
    prob : float, default 0.95
        The probability of the ranks' equal-tailed intervals.
    at : dict, optional
        The covariate values, as for `compare_treatments`.

    Returns
    -------
    matplotlib.figure.Figure
        A row of bars for each treatment, beside the summaries of `rank_treatments`.
    """
    fits = convert_to_network_fits(traces)
    return create_rank_figure(NetworkAnalysis(fits, prob, validate_better(better), at))


def create_forest_figure(
    analysis: NetworkAnalysis, comparator: int = 0, narrow: bool = False
) -> Figure:
    sides = ["Favours the treatment", f"Favours {analysis.treatments[comparator]}"]
    return draw_forest(
        analysis.tabulate_against(analysis.primary_effects, comparator),
        analysis.measure,
        analysis.prob,
        side_labels={"lower": sides, "higher": sides[::-1], None: []}[analysis.better],
        footnote=describe_covariate_values(analysis.primary_effects).replace("$", r"\$"),
        narrow=narrow,
    )


def create_league_figure(analysis: NetworkAnalysis) -> Figure:
    names = [analysis.treatments[index] for index in analysis.order]
    return draw_league(names, analysis.league_intervals, analysis.measure, analysis.prob)


def create_rank_figure(analysis: NetworkAnalysis) -> Figure:
    assert analysis.ranking and analysis.better
    return draw_ranks(analysis.treatments, analysis.ranking, analysis.better, analysis.prob)
