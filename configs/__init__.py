"""Hydra's YAML files, their typed schemas, and the one way from a command line to a schema."""
