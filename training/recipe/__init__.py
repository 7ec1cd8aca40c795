"""The light recipe: keys for smaller photos, a quicker teacher and less effort, where a CPU would take too long."""
