"""`Corpus`, and the public ways to get one."""
