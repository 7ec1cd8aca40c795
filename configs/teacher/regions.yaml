# SAM's masks, each with a SigLIP 2 embedding. They answer phrases, with sharp outlines.
name: regions
