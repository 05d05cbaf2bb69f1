"""The wording of diagnostics about output directories and the stored rows of a study."""

from . import Catalog

MESSAGES: Catalog = {
    "moved_to_history": (
        "Moved {names} to {archive}: {directory} has no readable {manifest} to show which files "
        "are unedited results."
    ),
    "part_quarantined": (
        "{file} {problem}, so replicates {first} to {last} will be run again. The file is now in "
        "{directory}."
    ),
    "legacy_part_damaged": "{file} {problem}, so its replicates will be run again.",
    "recomputing": "Recomputing {methods}: {reason}. The earlier rows are kept.",
    # The reasons for recomputing.
    "inputs_changed": "since the last run, there is a change in {inputs}",
    "rows_unmatched": "the last run's rows cannot be matched to the current method",
    "legacy_mismatch": "its rows are from dpzoo {version}, and {mismatch}",
    "replay_mismatch": (
        "a replay of {location} differs from its stored rows, so the method, the generator or "
        "something that they use (a file, module or library) has changed"
    ),
    "nondeterministic": (
        "two replays of {location} differ, so the stored rows cannot be verified. To resume such "
        "a study, take all randomness from `rng` and `seed`, or set the function's `version`"
    ),
}
