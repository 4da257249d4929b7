"""Errors, specs, registries and explanations: what every other layer shares."""
