"""`Coclustering`'s model: a mixture whose clusters are sums of rows, and the moves that fit it."""
