"""Notes that agents keep from one thread to the next."""
