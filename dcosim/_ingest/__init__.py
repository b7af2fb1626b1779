"""From a source to a stored matrix: readers give batches, which become pieces, then a store."""
