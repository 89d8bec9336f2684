#!/usr/bin/env python3
# Written by skillpack. It runs the pack's one copy of this script, which another skill holds.
import os as _os
import sys as _sys
from pathlib import Path as _Path

_real = _Path(_os.path.normpath(_Path(__file__).resolve().parent / "TARGET"))
if not _real.is_file():
    print(f"error: {_real} is missing; `skillpack sync` restores it", file=_sys.stderr)
    _sys.exit(2)
__file__ = str(_real)
_sys.path.insert(0, str(_real.parent))
exec(compile(_real.read_bytes(), __file__, "exec"))
