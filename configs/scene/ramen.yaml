# LERF (Kerr et al., 2023), as packed with labels for LangSplat (Qin et al., 2024).
defaults: [default, _self_]
name: ramen
url: https://drive.google.com/uc?id=1QF1Po5p5DwTjFHu6tnTeYs_G0egMVmHt
