# The built-in scene's own features. They answer the names of its objects.
name: synthetic
