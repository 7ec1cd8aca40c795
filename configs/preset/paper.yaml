# @package _global_
# The recipe of Feature 3DGS (Zhou et al., 2024). Its milestones stay where they are, whatever iterations is.
recipe: full
iterations: 30000
sh_every: 1000
coarse_steps: 0
schedule:
  spread_views: false
  rough_steps: false
loss:
  ssim_weight: 0.2
  depth_weight: 0
features:
  start: 0
  loss: l1
  rate: 1.0e-3
  decoder_rate: 1.0e-4
densify:
  strategy: classic
  start: 500
  stop: 15000
  every: 100
refine:
  exposure: false
  blur: false
  pose: false
  focal: false
optimizer:
  means_rate: 1.6e-4
  means_final_rate: 1.6e-6
  means_decay_steps: 30000
  follow_shape: false
  color_rate: 2.5e-3
  sh_rate: 1.25e-4
  opacity_rate: 0.05
  scale_rate: 5.0e-3
  rotation_rate: 1.0e-3
  final_share: 1
  momentum: 0.9
  sparse: false
