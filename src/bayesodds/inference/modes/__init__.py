"""Multistart optimisation, with a Laplace approximation at each of the posterior's modes."""
