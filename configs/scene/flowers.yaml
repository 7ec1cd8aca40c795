# Mip-NeRF 360 (Barron et al., 2022), at the size that papers report.
defaults: [default, _self_]
name: flowers
url: https://storage.googleapis.com/gresearch/refraw360/360_extra_scenes.zip
images: images_4
