# @package _global_
# As fast, with more steps and more Gaussians.
effort: 3
