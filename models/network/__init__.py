"""Analyses of a network beyond its main fit: checks of consistency, deviance, frequentist fit."""
