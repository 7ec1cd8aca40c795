"""Building, loading and calling the native backends."""
