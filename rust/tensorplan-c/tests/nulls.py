"""Every function of the header is in the shared library, and refuses NULL with a message.

python nulls.py HEADER LIBRARY
"""

import ctypes
import re
import sys
from pathlib import Path

header, library = Path(sys.argv[1]).read_text(), ctypes.CDLL(sys.argv[2])
library.tp_last_error.restype = ctypes.c_char_p
usage = int(re.findall(r"#define TP_ERROR_USAGE (\d+)", header)[0])
functions = re.findall(r"^(void|tp_status) (tp_\w+)\(([^)]*\*[^)]*)\);", header, re.MULTILINE)
assert len(functions) > 80, "the header was not understood"

for result, name, parameters in functions:
    zeros = [ctypes.c_double() if it.split()[0] == "double" and "*" not in it else None for it in parameters.split(",")]
    status = getattr(library, name)(*zeros)
    assert result == "void" or (status == usage and library.tp_last_error().endswith(b"is NULL")), name
