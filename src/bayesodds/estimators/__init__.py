"""Estimators of the marginal likelihood: one file a method, one signature."""
