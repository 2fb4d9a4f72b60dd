"""Reads and writes file formats for the other functions."""

from itx.app.parser import handle

handler = handle
