# LangSplat's masks and CLIP embeddings, in language_features/. They answer phrases.
name: langsplat
