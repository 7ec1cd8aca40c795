"""Distilling a teacher's targets into per-Gaussian features."""
