"""The sampler of selection models. It shares no compiled code with the others' entry points."""
