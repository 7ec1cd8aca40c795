"""A model and cameras to pictures, videos and image metrics."""
