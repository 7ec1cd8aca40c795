# SigLIP 2 patch features. They answer phrases coarsely, and are quick to extract.
name: siglip2
