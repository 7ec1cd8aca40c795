# Mip-NeRF 360 (Barron et al., 2022), at the size that papers report.
defaults: [default, _self_]
name: garden
url: https://storage.googleapis.com/gresearch/refraw360/360_v2.zip
images: images_4
