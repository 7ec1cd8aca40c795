"""How things lie to each other: the scene graph, and questions with relations."""
