"""Compare the names of studies and treatments regardless of their spelling, without pandas."""

import re
import unicodedata

# Spaces, and dashes or underscores within a name. Between digits they matter: 1-2 mg is not 12 mg.
_SEPARATOR = r"(?<!\d)\s+|\s+(?!\d)|(?<=[^\W\d])[-_]+(?=\w)|(?<=\d)[-_]+(?=[^\W\d])"


def normalize_label(label: str) -> str:
    """Return the key that the spellings of one name share, such as t-PA, tPA and T PA."""
    key = re.sub("[‐‑‒–—−]", "-", unicodedata.normalize("NFKC", label)).casefold().rstrip(".")
    return re.sub(_SEPARATOR, "", re.sub(_SEPARATOR, "", key))
