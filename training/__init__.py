"""The loop, losses, distillation, checkpoints and monitoring."""
