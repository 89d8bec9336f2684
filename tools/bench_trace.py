"""Time triage_profile.py on a large trace, beside json.load, which is the first step of most other readers.

Usage: python3 tools/bench_trace.py TRACE [MEGABYTES]. The trace's events are repeated up to that size.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parents[1] / "scripts"
sys.path.insert(0, str(SCRIPTS))

from amdkernel.traces import stream


def write_repeated(source: Path, target: Path, size: int) -> None:
    events = [event for key, event in stream.items(source) if key == stream.EVENTS and event.get("ph") == "X"]
    span = max(event["ts"] + event["dur"] for event in events) - min(event["ts"] for event in events)
    linked = [event["args"] for event in events if "correlation" in event.get("args", {})]
    step = 1 + max((details["correlation"] for details in linked), default=0)
    with target.open("w", encoding="utf-8") as file:
        file.write('{"traceEvents": [')
        while file.tell() < size:
            file.write(json.dumps(events)[1:-1] + ",")
            for event in events:
                event["ts"] += span
            for details in linked:
                details["correlation"] += step
        file.write("{}]}")


def measure(name: str, *arguments: str | Path) -> None:
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    print(f"{name}: {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MiB at most")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder, "trace.json")
        write_repeated(Path(sys.argv[1]), large, int([*sys.argv, "500"][2]) * 10**6)
        print(f"{large.stat().st_size / 1e6:.0f} MB")
        measure("triage_profile.py", SCRIPTS / "triage_profile.py", large)
        measure("json.load alone", "-c", "import json, sys; json.load(open(sys.argv[1]))", large)
