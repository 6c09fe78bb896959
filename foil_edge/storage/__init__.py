"""Runs and models on disk: a manifest, and the files that it names by their checksums."""
