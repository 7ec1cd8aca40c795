# No features: colour only.
name: none
