# The original Feature 3DGS's LSeg maps, in rgb_feature_langseg/. They answer phrases.
name: lseg
