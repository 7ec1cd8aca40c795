# DINOv2 patch features. They answer clicks, not phrases.
name: dinov2
