# Written by skillpack. Importing it imports the pack's one copy of this package, which another skill holds.
import os as _os

__file__ = _os.path.normpath(_os.path.join(_os.path.dirname(_os.path.realpath(__file__)), "TARGET"))
if not _os.path.isfile(__file__):
    raise ImportError(f"{__file__} is missing; `skillpack sync` restores it")
__path__[:] = [_os.path.dirname(__file__)]
with open(__file__, "rb") as _source:
    _code = compile(_source.read(), __file__, "exec")
exec(_code)
