"""What is fitted on the frozen networks' embeddings."""
