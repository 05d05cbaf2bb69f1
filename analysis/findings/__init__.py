"""The results of one or more fits, as sentences, warnings and tables."""
