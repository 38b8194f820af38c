"""What the wheel holds and declares."""

import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.integration.packaging.installing import ROOT, build_wheel

PACKAGES = ("agents", "pipeline", "schemas")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PINS = [line.partition("==")[::2] for line in (ROOT / "constraints.txt").read_text().splitlines()]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(build_wheel(folder)) as archive:
        archive.extractall(folder / "unpacked")
    return folder / "unpacked"


def package_files(root):
    paths = (path for package in PACKAGES for path in (root / package).rglob("*"))
    return {path.relative_to(root) for path in paths if path.is_file() and "__pycache__" not in path.parts}


def test_the_wheel_holds_every_file_of_the_packages_and_the_licence(unpacked):
    shipped = package_files(unpacked)
    assert shipped == package_files(ROOT)
    assert {".lua", ".sql", ".html", ".typed"} <= {path.suffix for path in shipped}
    (metadata,) = (path for path in unpacked.iterdir() if path.name not in PACKAGES)
    assert "Apache License" in (metadata / "licenses" / "LICENSE").read_text()


def test_the_wheels_reader_loads_no_kafka(unpacked):
    code = "import sys, pipeline.reader as r; print(r.__file__, *sys.modules, sep='\\n')"
    place, *modules = subprocess.check_output([sys.executable, "-c", code], cwd=unpacked, text=True).splitlines()
    assert Path(place).is_relative_to(unpacked)
    assert {"faust", "aiokafka", "schemas", "agents"}.isdisjoint(modules)


def test_each_lower_bound_is_the_tested_release():
    tested = {canonicalize_name(name): Version(version) for name, version in PINS}
    for requirement in map(Requirement, PROJECT["dependencies"]):
        version = tested[canonicalize_name(requirement.name)]
        (lowest,) = (Version(each.version) for each in requirement.specifier if each.operator in (">=", "=="))
        assert version in requirement.specifier
        assert lowest.release[:2] == version.release[:2], requirement


def test_constraints_hold_only_names_and_versions():
    assert [pin for pin in PINS if not all(re.fullmatch(r"[\w.-]+", part) for part in pin)] == []
