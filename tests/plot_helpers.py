"""Functions that the tests of plots share."""

import base64
from xml.etree import ElementTree

from dpzoo.analysis.html.page import encode_data_uri

QUANTILE_LEVELS = [0.025, 0.975]


def get_svg_texts(figure):
    """Return the text elements of the SVG that a report embeds."""
    svg = ElementTree.fromstring(base64.b64decode(encode_data_uri(figure).partition(",")[2]))
    return ["".join(node.itertext()) for node in svg.iter("{http://www.w3.org/2000/svg}text")]


def sample_short_chains(model):
    return model.sample(seed=1, draws=500)
