"""Embeddings from fairseq itself, which runs in an environment and a process of its own."""
