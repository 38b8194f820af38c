"""A worker whose lanes are merged: every post's fan-out goes to one queue, as in a plain push design."""

import runpy
import sys

from pipeline.domain.rate_limits import FloodGate

if __name__ == "__main__":
    FloodGate.admits = lambda *_: False
    sys.argv.remove("worker")
    runpy.run_module("agents", run_name="__main__")
