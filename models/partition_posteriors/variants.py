"""The three variants of a partition model, which differ in the level that has a DP prior."""

from typing import NamedTuple

from .validation import check_choice


class ModelVariant(NamedTuple):
    title: str
    has_data_dp: bool = False  # each group's values are a sample from a DP
    has_second_stage_dp: bool = False  # the groups are the clusters of a DP on the parameters


MODEL_VARIANTS = {
    "parametric": ModelVariant("parametric"),
    "dp": ModelVariant("DP on the data", has_data_dp=True),
    "hierarchical_dp": ModelVariant("second-stage DP", has_second_stage_dp=True),
}


def get_variant(model: str, allow_second_stage: bool = True) -> ModelVariant:
    """Return the variant named `model`, or raise `InputError`."""
    choices = tuple(
        name
        for name, variant in MODEL_VARIANTS.items()
        if allow_second_stage or not variant.has_second_stage_dp
    )
    check_choice("model", model, choices)
    return MODEL_VARIANTS[model]
