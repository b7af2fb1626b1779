"""`BlockMatrix`: a sparse matrix in blocks of rows, with its views, samples, shuffle and sweep."""
