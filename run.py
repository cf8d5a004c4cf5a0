"""Run a command in the project's locked environment, setting it up first if need be.

Usage: python run.py COMMAND [ARGUMENT ...]
It needs only Python, and writes .bootstrap/ and .venv/ in this folder. The command runs on the
version in .python-version, which uv fetches if this machine lacks it.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent


def find_uv() -> Path:
    """Return a private copy of uv, the installer that reads uv.lock."""
    home = ROOT / ".bootstrap"
    programs = home / ("Scripts" if os.name == "nt" else "bin")
    uv = programs / ("uv.exe" if os.name == "nt" else "uv")
    if not uv.exists():
        venv.create(home, with_pip=True, clear=True)
        subprocess.run([programs / "python", "-m", "pip", "install", "-q", "uv>=0.9"], check=True)
    return uv


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    uv = find_uv()
    environment = {key: value for key, value in os.environ.items() if key != "VIRTUAL_ENV"}
    environment["PATH"] = os.pathsep.join([environment.get("PATH", ""), str(uv.parent)])
    command = [uv, "run", "--frozen", "--project", ROOT]
    try:
        return subprocess.run([*command, *sys.argv[1:]], env=environment).returncode
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
