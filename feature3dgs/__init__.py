"""The installed package. The wheel holds the project's other folders inside it."""
