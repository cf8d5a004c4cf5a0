"""Choices that the Python interface and configs share. Importing this is free of JAX."""

DEVICES = ("auto", "cpu", "gpu")
FAILURE_POLICIES = ("raise", "flag")
METHOD_NAMES = ("auto", "exact", "grid", "prior", "gelfand-dey", "importance", "bridge", "smc")
INDEX_METHOD_NAMES = ("enumerate", "gibbs")
SURFACE_METHOD_NAMES = (*METHOD_NAMES, "reweight")
PSEUDO_PRIOR_NAMES = ("auto", "prior")
LEAST_TARGET_SE = 1e-5
SHEET_SUFFIX, EVIDENCE_SUFFIX = ".sheet", ".evidence"
FAMILY_NAMES = ("BetaBernoulli", "PointBernoulli")
