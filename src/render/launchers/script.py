#!/usr/bin/env python3
# Written by skillpack. It runs the pack's one copy of this script, which another skill holds.
import os as _os
import sys as _sys

__file__ = _os.path.normpath(_os.path.join(_os.path.dirname(_os.path.realpath(__file__)), "TARGET"))
if not _os.path.isfile(__file__):
    print(f"error: {__file__} is missing; `skillpack sync` restores it", file=_sys.stderr)
    _sys.exit(2)
_sys.path.insert(0, _os.path.dirname(__file__))
with open(__file__, "rb") as _source:
    _code = compile(_source.read(), __file__, "exec")
exec(_code)
