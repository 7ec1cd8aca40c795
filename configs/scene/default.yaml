# Neutral: the built-in scene when no path is given. scene/settings.py describes the keys.
name: null
path: null
url: null
images: null
masks: auto
downscale: null
resolution: null
size: null
holdout_every: 8
split: first
alpha: composite
background: [0.0, 0.0, 0.0]
depth: true
depth_unit: null
max_views: null
