# Written by skillpack. An upload holds few files, so this package's are in packed-files.json beside this one.
# The first import unpacks them into the user's cache, or into a temporary folder when that cannot be written.
# Links to the rest of the skill are put around them, so that paths from a module's __file__ still work.
from pathlib import Path as _Path


def _unpack() -> _Path:
    import atexit
    import hashlib
    import json
    import os
    import shutil
    import tempfile

    here = _Path(__file__).resolve().parent
    skill, inside = here.parents[1], _Path("scripts", here.name)
    others = sorted({*skill.iterdir(), *here.parent.iterdir()} - {here, here.parent})
    packed = (here / "packed-files.json").read_bytes()
    digest = hashlib.sha256(packed + b"\0".join(map(os.fsencode, others))).hexdigest()
    name = f"{here.name}-{digest[:16]}"
    try:
        cache = _Path(os.environ.get("XDG_CACHE_HOME") or _Path.home() / ".cache").absolute()
        folder = cache / "skillpack" / "packages" / name
        if (folder / inside / "__init__.py").is_file():
            return folder / inside
        folder.parent.mkdir(parents=True, exist_ok=True)
        staged = _Path(tempfile.mkdtemp(dir=folder.parent))
    except (OSError, RuntimeError):
        staged = folder = _Path(tempfile.mkdtemp())
    owner = os.getpid()
    atexit.register(lambda: os.getpid() == owner and shutil.rmtree(staged, ignore_errors=True))
    for relative, file in json.loads(packed).items():
        path = staged / inside / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file["text"].encode())
        path.chmod(0o755 if file["executable"] else 0o644)
    for other in others:
        link = staged / other.relative_to(skill)
        try:
            link.symlink_to(other, other.is_dir())
        except OSError:  # Windows lets few users make links.
            (shutil.copytree if other.is_dir() else shutil.copy2)(other, link)
    try:
        staged.rename(folder)
    except OSError:  # Another process unpacked it first.
        folder = staged
    return folder / inside


_real = _unpack() / "__init__.py"
__path__ = [str(_real.parent)]
exec(compile(_real.read_bytes(), _real, "exec"))
