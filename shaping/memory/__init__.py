"""Visit counts and stored embeddings, in arrays that compiled code can update."""
