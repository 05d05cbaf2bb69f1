"""The bundled data sets and their citations."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..errors import InputError, suggest_name
from .options import check_type
from .table import get_scale

if TYPE_CHECKING:
    import pandas as pd


class Dataset(NamedTuple):
    """A bundled table's description, its publication, and the R package that it came from."""

    description: str
    source: str
    r_package: str
    measure: str | None = None
    labels: tuple[str, ...] = ()  # of the outcome, the treated arm and the control arm


_COLDITZ = "Colditz et al. 1994, JAMA 271:698"
DATASETS = {
    "bcg": Dataset(
        "13 trials of BCG vaccine: tuberculosis cases, with latitude and allocation",
        _COLDITZ,
        "metadat",
        labels=("tuberculosis", "BCG vaccine", "no vaccine"),
    ),
    "bcg8_logor": Dataset("The first 8 BCG trials, as log odds ratios", _COLDITZ, "metadat", "or"),
    "catheters": Dataset(
        "18 trials of treated catheters: bloodstream infections, which are rare",
        "Niel-Weise, Stijnen & van den Broek 2007, Intensive Care Med 33:2058",
        "metadat",
        labels=("bloodstream infection", "treated catheter", "standard catheter"),
    ),
    "magnesium": Dataset(
        "16 trials of magnesium after infarction: deaths",
        "Egger, Davey Smith & Altman 2001, Systematic Reviews in Health Care",
        "metadat",
        labels=("death", "magnesium", "control"),
    ),
    "nicotine": Dataset(
        "135 trials of nicotine replacement, in 136 rows: people who quit smoking",
        "Hartmann-Boyce et al. 2018, Cochrane CD000146",
        "metadat",
        labels=("quitting smoking", "nicotine replacement", "control"),
    ),
    "teacher": Dataset(
        "19 studies of teacher expectancy: standardised mean differences, with weeks",
        "Raudenbush 1984, J Educ Psychol 76:85",
        "metadat",
        "smd",
    ),
    "hypericum": Dataset(
        "9 trials of St John's wort against placebo for depression, with five outcomes",
        "Linde et al. 2015, Ann Fam Med 13:69",
        "metadat",
    ),
    "cdp": Dataset(
        "10 trials of CDP-choline: standardised mean differences, with one outlier",
        "Fioravanti & Yanagi 2005, Cochrane review",
        "metaplus",
        "smd",
    ),
    "passive_smoking": Dataset(
        "37 studies of passive smoking and lung cancer: log odds ratios",
        "Hackshaw, Law & Wald 1997, BMJ 315:980",
        "metadat",
        "or",
    ),
    "schools": Dataset(
        "56 studies of school calendars in 11 districts: standardised mean differences",
        "Konstantopoulos 2011, Res Synth Methods 2:61",
        "metadat",
        "smd",
    ),
    "warfarin": Dataset(
        "6 trials of warfarin: strokes and person-years",
        "Hart et al. 1999, Ann Intern Med 131:492",
        "metadat",
        labels=("stroke", "warfarin", "control"),
    ),
    "vasospasm": Dataset(
        "14 one-arm studies of therapy for vasospasm: patients who improved",
        "Zhou, Brizendine & Pritz 1999, Stat Med 18:557",
        "metadat",
    ),
    "smoking": Dataset(
        "A network of 24 trials and 4 treatments: people who quit smoking",
        "Hasselblad 1998, Med Decis Making 18:37",
        "metadat",
    ),
    "glucose": Dataset(
        "A network of 26 trials and 10 treatments of type 2 diabetes: HbA1c, in percent",
        "Senn et al. 2013, Stat Methods Med Res 22:169",
        "metadat",
    ),
    "epilepsy": Dataset(
        "59 patients in 4 periods: counts of seizures, with arm",
        "Thall & Vail 1990, Biometrics 46:657",
        "MASS",
    ),
    "orthodont": Dataset(
        "27 children at 4 ages: jaw growth in mm, with sex",
        "Potthoff & Roy 1964, Biometrika 51:313",
        "nlme",
    ),
    "nile": Dataset(
        "100 annual flows of the Nile, 1871 to 1970", "Cobb 1978, Biometrika 65:243", "datasets"
    ),
}


def load(name: str) -> pd.DataFrame:
    """Load a bundled data set.

    Parameters
    ----------
    name : str
        The data set's name, such as "bcg". `dpzoo data` lists them.

    Returns
    -------
    pandas.DataFrame
        The table as published. For estimates, `attrs` holds their "measure" and "scale".
    """
    import pandas as pd

    measure = _get_dataset(name).measure
    frame = pd.read_csv(Path(__file__).with_name("bundled") / f"{name}.csv")
    if measure:
        frame.attrs.update(scale=get_scale(measure), measure=measure)
    return frame


def citation(name: str) -> str:
    """Return the citation of a bundled data set.

    Parameters
    ----------
    name : str
        The data set's name, such as "bcg".

    Returns
    -------
    str
        The publication, and the R package that the data came from.
    """
    dataset = _get_dataset(name)
    return f"{dataset.source}; via the R package {dataset.r_package}"


def _get_dataset(name: str) -> Dataset:
    check_type("name", name, str, "the name of a bundled data set")
    if name not in DATASETS:
        message = f"no bundled data set is called {name!r}; {suggest_name(name, DATASETS)}"
        raise InputError(message, code="unknown_dataset")
    return DATASETS[name]
