"""Results of a network meta-analysis: estimates, checks, figures and the report."""
