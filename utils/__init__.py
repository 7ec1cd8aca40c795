"""Small helpers that two or more folders share."""
