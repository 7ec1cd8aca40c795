# The original Feature 3DGS's SAM embeddings, in sam_embeddings/.
name: sam_files
