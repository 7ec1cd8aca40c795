"""Photos to feature targets, phrases to embeddings, and the target cache."""
