"""Strategies that choose which Gaussians to add and to remove. The table carries their choices out."""
