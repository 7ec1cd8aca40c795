"""Phrases and clicks to heat maps, masks, selections and edits, and the scores of those."""
