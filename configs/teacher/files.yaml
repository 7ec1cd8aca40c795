# A folder of .npy or .pt maps of any width, one for each photo. It needs teacher.path.
name: files
