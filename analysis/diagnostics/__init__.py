"""Model diagnostics: outliers, funnel asymmetry, heterogeneity and predictive checks."""
