"""Getting texts back out of a corpus: search, copies, and tables of whole texts."""
