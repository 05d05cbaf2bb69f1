"""The methods that a study compares: dpzoo's models, classical estimators and user functions."""
