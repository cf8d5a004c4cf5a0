"""Optimisers, proposals, samplers and diagnostics. They see only a target."""
