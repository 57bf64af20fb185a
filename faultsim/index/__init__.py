"""Robustness in the large (Alippi & Vanini): the loss when all parameters move at once."""
