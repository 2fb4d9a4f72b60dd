"""How files begin. The server may check this much without a parser."""

import re

IMAGE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0|....ftypavi[fs]",
    re.DOTALL,
)
