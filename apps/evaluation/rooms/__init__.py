"""Scores in 3D: labelled boxes, questions with relations, and the labelled points of a scan."""
