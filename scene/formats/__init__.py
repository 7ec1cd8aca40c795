"""One reader per capture format, each returning a `Reconstruction`."""
