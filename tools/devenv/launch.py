"""Usage: tools/dev COMMAND [ARGUMENT..]

Runs COMMAND in the toolchain that the pack's setup-toolchain.py gives to users, with the tests' own packages
(tools/devenv/pins.json) added. The first use sets it up under ${XDG_CACHE_HOME:-~/.cache}/skillpack-dev:
about 1 GB to download, 3 GB on disk. It needs Linux on x86-64 and python3, and no root. An interrupted set-up
resumes; new pins get a new folder; the whole folder is safe to delete.
"""

import json
import os
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "skills" / "rocm-setup" / "scripts"))

from rocmsetup.toolchain import SetupError, Toolchain, default_pins, user_cache
from rocmsetup.toolchain.headers import unzip_headers
from rocmsetup.toolchain.install import STEPS, set_up

COULD_NOT_RUN = 2


def main(command: list[str]) -> int:
    """Become `command`, or return the exit code that says why not."""
    if not command or command[0] in ("-h", "--help"):
        print(__doc__, file=sys.stdout if command else sys.stderr)
        return 0 if command else COULD_NOT_RUN
    toolchain = Toolchain(user_cache("skillpack-dev"), pins())
    try:
        set_up(toolchain, (*STEPS, install_ck_headers))
        variables = {**toolchain.environment(), "PYTHONDONTWRITEBYTECODE": "1"}
        variables.pop("CK_PATH", None)
        os.execvpe(command[0], command, variables)
    except SetupError as error:
        print(f"tools/dev: {error}", file=sys.stderr)
    except OSError as error:
        print(f"tools/dev: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
    return COULD_NOT_RUN


def pins() -> dict[str, object]:
    users = default_pins()
    tests = json.loads((HERE / "pins.json").read_text(encoding="utf-8"))
    return {**users, **tests, "conda": users["conda"] + tests["conda"], "pip": users["pip"] + tests["pip"]}


def install_ck_headers(toolchain: Toolchain) -> None:
    """This wheel's publisher is unconfirmed, so it serves only the tests. Users take CK from AMD's git."""
    unzip_headers(toolchain, toolchain.pins["ck_headers"], toolchain.rocm / "include")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
