"""Prior distributions: one class per family, and the grammar that users write them in."""
