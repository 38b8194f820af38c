"""Kafka's and Debezium's jars, fetched once through Maven into the user's cache."""

import hashlib
import os
import tempfile
from pathlib import Path

from pipeline.dev.stack.programs import Command, find_program
from pipeline.dev.stack.service import Progress

KAFKA = "kafka"
PLUGINS = "plugins"

# Each folder is resolved by itself, because Connect gives a plugin its own class loader.
_FOLDERS = {
    KAFKA: (
        "org.apache.kafka:kafka_2.13:4.3.1",
        "org.apache.kafka:connect-runtime:4.3.1",
        "org.apache.kafka:connect-basic-auth-extension:4.3.1",
        "org.slf4j:slf4j-simple:1.7.36",
    ),
    f"{PLUGINS}/debezium": ("io.debezium:debezium-connector-postgres:3.7.1.Final",),
}
_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


def location() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    versions = hashlib.sha256(repr(_FOLDERS).encode()).hexdigest()[:12]
    return cache / "fanline" / f"jars-{versions}"


def fetch(log: Path, progress: Progress) -> None:
    """Download the jars unless they are cached.

    The folder appears atomically, so an interrupted or concurrent fetch does no harm.
    """
    target = location()
    if target.exists():
        return
    maven = find_program("mvn", "maven")
    progress(f"Fetching Kafka and Debezium (80 MB, once) into {target}")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="fetch-", dir=target.parent) as name:
        scratch = Path(name)
        for folder, artifacts in _FOLDERS.items():
            (scratch / "pom.xml").write_text(_pom(artifacts))
            Command([maven, *_options(scratch, folder)], scratch).run(log, "fetch the jars with Maven")
        try:
            (scratch / "jars").rename(target)
        except OSError:
            if not target.exists():
                raise


def _options(scratch: Path, folder: str) -> list[str]:
    return [
        "--batch-mode",
        "--no-transfer-progress",
        "--strict-checksums",
        f"-Dmaven.repo.local={scratch / 'repository'}",  # Maven does not lock a shared one
        f"-DoutputDirectory={scratch / 'jars' / folder}",
        "-DincludeScope=runtime",
        _GOAL,
    ]


def _pom(artifacts: tuple[str, ...]) -> str:
    coordinates = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
    dependencies = "".join(
        f"<dependency>{coordinates.format(*artifact.split(':'))}</dependency>" for artifact in artifacts
    )
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{coordinates.format('fanline', 'jars', 1)}"
        f"<dependencies>{dependencies}</dependencies></project>"
    )
