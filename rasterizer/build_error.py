class BuildError(RuntimeError):
    """The native code cannot be built on this machine. Its one line says what to install, or what failed."""
