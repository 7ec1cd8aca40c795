# SAM's image embedding, from which its decoder makes masks.
name: sam
