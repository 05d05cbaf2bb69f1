"""The report of a trial design, for its protocol."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from dpzoo.models.arguments import reject_argument
from dpzoo.models.errors import InputError
from dpzoo.models.output_directory import stage_output_files
from dpzoo.models.trial_design.design import TrialDesign

from ..formatting.output import format_bullets, format_captioned_table, write_csv
from . import text as design_text
from .assessment import PLANNED, assess_design

if TYPE_CHECKING:
    from ..html.page import Page

REPORT_FILES = (
    *("report.html", "protocol.txt", "designs.csv", "curves.csv", "boundary.csv"),
    *(
        f"{name}.{suffix}"
        for name in ("prior", "power", "type1_error")
        for suffix in ("png", "pdf")
    ),
)
_MAX_BOUNDARY_ROWS = 60


class DesignReport:
    """What a design's borrowing saves and what it risks. Print it, or `write` it for a protocol.

    Parameters
    ----------
    design : TrialDesign
        The design. With `power` or `assurance`, its sizes give only the allocation ratio.
    true_t : float, optional
        The treated arm's assumed value. It is required unless `effect` gives its median.
    true_c : float, optional
        The control arm's. By default, the median of its prior without the vague components.
    power : float, optional
        A power for which to find the sample size.
    assurance : float, optional
        Or an assurance for which to find it.
    effect : trace, MixturePrior or str, optional
        The distribution of the effect, as for `TrialDesign.compute_assurance`.
    at : dict, optional
        The new trial's value of each moderator of `effect`.
    control_range : pair of float, optional
        The true control values over which to maximize the type I error. By default, as for
        `TrialDesign.compute_max_type1_error`, extended to surround `true_c`.
    result : dict, optional
        The completed trial's data, as keywords of `TrialDesign.analyze`.
    title : str, optional
        The heading.
    source : str, optional
        A line under the heading, such as the data's citation.

    Attributes
    ----------
    design : TrialDesign
        The design, at the size found.
    patients_saved : int or None
        How many more patients the same power needs without borrowing, in the same allocation ratio.
    max_type1_error : float
        The largest type I error over `control_range`.
    table : pandas.DataFrame
        This design and its alternatives without borrowing: `n_t`, `n_c`, `patients`, `power`,
        `type1_error`, `max_type1_error`, `worst_true_c`, `min_power` and any `assurance`.
    protocol : str
        A paragraph that states the design.
    """

    def __init__(
        self,
        design: TrialDesign,
        true_t: float | None = None,
        true_c: float | None = None,
        *,
        power: float | None = None,
        assurance: float | None = None,
        effect: Any = None,
        at: Mapping[str, Any] | None = None,
        control_range: Any = None,
        result: Mapping[str, Any] | None = None,
        title: str = "Trial design",
        source: str = "",
    ) -> None:
        if at is not None and effect is None:
            reject_argument("at", "None unless effect is a trace", at)
        distribution = None if effect is None else design.parse_effect(effect, at)
        self.assessment = assess_design(
            design, true_t, true_c, control_range, distribution, power, assurance
        )
        self.design, self.title, self.source = self.assessment.design, title, source
        try:
            self.analysis = None if result is None else self.design.analyze(**result)
        except TypeError as error:
            raise InputError(f"result: {error}", code="invalid_argument") from None

    @property
    def table(self) -> pd.DataFrame:
        return self.assessment.table

    @property
    def patients_saved(self) -> int | None:
        return self.assessment.count_saved_patients()

    @property
    def max_type1_error(self) -> float:
        return float(self.table.loc[PLANNED, "max_type1_error"])

    @property
    def protocol(self) -> str:
        return design_text.format_protocol_paragraph(self.assessment)

    def __repr__(self) -> str:
        answers = format_bullets(self._list_answers(), "* ")
        warnings = format_bullets(design_text.list_warnings(self.assessment), "! ")
        blocks = [
            "\n".join(filter(None, [answers, warnings])),
            format_captioned_table(*design_text.build_design_table(self.assessment)),
            format_bullets(self._list_details(), "- "),
        ]
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        return self._page._repr_html_()

    def write(self, out: Path | str) -> Path:
        """Write `report.html`, with its figures and tables and `protocol.txt` beside it.

        Parameters
        ----------
        out : str or Path
            The output directory.

        Returns
        -------
        pathlib.Path
            The path of `report.html`.
        """
        with stage_output_files(out, "design") as directory:
            self._page.write(directory / "report.html")
            (directory / "protocol.txt").write_text(f"{self.protocol}\n", encoding="utf-8")
            write_csv(self.table.reset_index(), directory / "designs.csv")
            write_csv(self.assessment.curves, directory / "curves.csv")
            write_csv(self._boundary, directory / "boundary.csv")
        return Path(out) / "report.html"

    def _list_answers(self) -> list[str]:
        answers = design_text.list_answers(self.assessment)
        return [*answers, str(self.analysis)] if self.analysis else answers

    def _list_details(self) -> list[str]:
        notes = design_text.list_diagnostics(self.assessment, is_note=True)
        priors = design_text.list_prior_descriptions(self.design)
        return [design_text.describe_likelihood(self.design), *priors, *notes]

    @cached_property
    def _boundary(self) -> pd.DataFrame:
        return self.design.tabulate_boundary(self.assessment.control_range)

    @cached_property
    def _page(self) -> Page:
        from ..html.page import Page

        page = Page(self.title, self.source)
        page.add_answer(self._list_answers())
        page.add_warnings(design_text.list_warnings(self.assessment))
        page.add_table(*design_text.build_design_table(self.assessment))
        self._add_curves(page)
        self._add_priors(page)
        page.add_heading("For the protocol")
        page.add_paragraph(self.protocol)
        self._add_boundary(page)
        return page

    def _add_curves(self, page: Page) -> None:
        from .plots import plot_power, plot_type1_error

        rule = design_text.describe_rule(self.design)
        band = ""
        if self.assessment.control_range:
            band = f"The shaded band is {design_text.format_range(self.assessment)}. "
            page.add_heading("Type I error")
            caption = (
                f"The probability of success when the true difference is {self.design.margin:g}. "
                f"{band}{rule}"
            )
            page.add_figure(plot_type1_error(self.assessment), caption, "type1_error")
        page.add_heading("Power")
        caption = f"At the null value, the curve gives the type I error. {band}{rule}"
        page.add_figure(plot_power(self.assessment), caption, "power")

    def _add_priors(self, page: Page) -> None:
        from .plots import plot_priors

        page.add_heading("Priors")
        page.add_bullets(self._list_details())
        arms = {"control": self.design.prior_c, "treated": self.design.prior_t}
        priors = {arm: prior for arm, prior in arms.items() if prior and prior.informative_part}
        if priors:
            caption = "The prior's density, and its probability in the nearer tail on a log scale."
            page.add_figure(plot_priors(priors), caption, "prior")
        for prior in priors.values():
            if fit_table := design_text.build_mixture_fit_table(prior):
                page.add_table(*fit_table)

    def _add_boundary(self, page: Page) -> None:
        table, is_greater = self._boundary, self.design.rule.sign > 0
        if self.design.rule.family.is_discrete:
            critical = f"{'fewest' if is_greater else 'most'} treated events that succeed"
            table = table.astype("str").fillna("none")
        else:
            critical = f"treated mean {'above' if is_greater else 'below'} which the trial succeeds"
        step = -(-len(table) // _MAX_BOUNDARY_ROWS)
        caption = f"The decision boundary: the {critical}."
        if step > 1:
            caption += f" This is one row in {step:,}; boundary.csv has them all."
        page.add_table(table[::step], caption, collapsed=True)
