"""From texts to terms and vectors: tokens, the vocabulary, and sentence models."""
