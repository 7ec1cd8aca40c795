"""The per-Gaussian table, its optimizer, densification and the feature decoder."""
