"""Captures to views, cameras and points."""
