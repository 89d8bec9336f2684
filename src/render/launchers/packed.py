# Written by skillpack. An upload holds few files, so this package's are in packed-files.json beside this one.
# The first import unpacks them into the user's cache, or into a temporary folder when that cannot be written.
# Links to the rest of the skill are put around them, so that paths from a module's __file__ still work.


def _unpack() -> str:
    import atexit
    import hashlib
    import json
    import os
    import shutil
    import tempfile
    from pathlib import Path

    here = Path(__file__).resolve().parent
    skill, inside = here.parents[1], Path("scripts", here.name)
    others = sorted({*skill.iterdir(), *here.parent.iterdir()} - {here, here.parent})
    packed = (here / "packed-files.json").read_bytes()
    digest = hashlib.sha256(packed + b"\0".join(map(os.fsencode, others))).hexdigest()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "skillpack", "packages")
    folder = cache / f"{here.name}-{digest[:16]}"
    if cache.is_absolute() and os.path.isfile(folder / inside / "__init__.py"):
        return str(folder / inside)
    try:
        if not cache.is_absolute():
            raise FileNotFoundError(cache)
        cache.mkdir(parents=True, exist_ok=True)
        staged = Path(tempfile.mkdtemp(dir=cache))
    except OSError:
        staged = folder = Path(tempfile.mkdtemp())
    owner = os.getpid()
    atexit.register(lambda: os.getpid() == owner and shutil.rmtree(staged, ignore_errors=True))
    for name, file in json.loads(packed).items():
        path = staged / inside / name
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
    return str(folder / inside)


__path__[:] = [_unpack()]
with open(f"{__path__[0]}/__init__.py", "rb") as _source:
    _code = compile(_source.read(), _source.name, "exec")
exec(_code)
