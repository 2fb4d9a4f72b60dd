"""Each kind of file, and the library for it."""
