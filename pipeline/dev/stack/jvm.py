"""The base of the Kafka and Connect services, which share a class path, JVM flags and the properties format."""

from collections.abc import Mapping
from pathlib import Path

from pipeline.dev.stack import jars
from pipeline.dev.stack.programs import Command, find_program
from pipeline.dev.stack.service import Progress, Service

_FLAGS = (
    "-Xmx1g",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",  # a killed JVM would leave its file in /tmp
    "-XX:+ExitOnOutOfMemoryError",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
)


class JvmService(Service):
    stop_seconds = 15

    def require(self, progress: Progress) -> None:
        _java()
        jars.fetch(self.log.with_name("maven.log"), progress)

    def java(self, main_class: str, *arguments: str | Path) -> Command:
        class_path = jars.location() / jars.KAFKA / "*"
        return Command([_java(), *_FLAGS, "-cp", class_path, main_class, *arguments], self.folder)

    def write_properties(self, settings: Mapping[str, object], name: str | None = None) -> Path:
        path = self.folder / f"{name or self.name}.properties"
        path.write_text("".join(f"{key}={_escape(str(value))}\n" for key, value in settings.items()))
        return path


def _java() -> Path:
    return find_program("java", "default-jre-headless")


def _escape(value: str) -> str:
    """Escape a value for a properties file, which Java reads as Latin-1 with UTF-16 escapes."""
    return "".join(
        char if " " <= char <= "~" and char != "\\" else _code_units(char.encode("utf-16-be")) for char in value
    )


def _code_units(encoded: bytes) -> str:
    return "".join(f"\\u{unit}" for unit in encoded.hex(" ", 2).split())
