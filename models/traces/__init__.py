"""Reading, extending and saving traces: ArviZ DataTrees from which the model can be rebuilt."""
