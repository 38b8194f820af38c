"""Building the wheel, and installing it as a user does."""

import subprocess
import sys
import venv

from hatchling.builders.wheel import WheelBuilder

from tests.support import ROOT


def build_wheel(folder):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    return wheel


def install_wheel(folder):
    """Returns the `fanline` of a new environment that holds only the wheel and the libraries that it declares."""
    scripts = folder / "environment" / "bin"
    venv.create(scripts.parent, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", scripts / "python", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--quiet", "-c", ROOT / "constraints.txt", build_wheel(folder)], check=True)
    return scripts / "fanline"
