# The built-in scene's synthetic features, and regions for any other capture.
name: auto
