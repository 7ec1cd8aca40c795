"""The structure of a scene and its whole things, as one partition of the superpoints."""
