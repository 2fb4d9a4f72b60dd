"""Reading and writing file formats, in a process that holds no credentials.

The server uses `parsers.py`. Only `child.py` loads `formats/` and `tables/`, with their libraries.
"""
