# @package _global_
# The defaults of training/settings.py: steps and Gaussians follow the capture's size, and features are lifted.
recipe: auto
