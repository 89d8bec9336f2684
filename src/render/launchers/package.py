# Written by skillpack. Importing it imports the pack's one copy of this package, which another skill holds.
import os as _os
from pathlib import Path as _Path

_real = _Path(_os.path.normpath(_Path(__file__).resolve().parent / "TARGET"))
if not _real.is_file():
    raise ImportError(f"{_real} is missing; `skillpack sync` restores it")
__file__, __path__ = str(_real), [str(_real.parent)]
exec(compile(_real.read_bytes(), __file__, "exec"))
