"""Handing Kafka Connect a password as a private file, so that the connector's settings hold only its path."""

import os
import tempfile
from pathlib import Path

from pipeline.errors import UsageError


def placeholder_for(password: str, folder: Path) -> str:
    """Return the text that Connect's `directory` config provider replaces with this password.

    Each password has a file of its own, so that a new one changes the settings and never disturbs a running connector.
    """
    folder, content = folder.absolute(), password.encode()
    try:
        name = next((file.name for file in sorted(folder.glob("password-*")) if file.read_bytes() == content), None)
        if name is None:
            descriptor, path = tempfile.mkstemp(prefix="password-", dir=folder)
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
            name = Path(path).name
    except OSError as error:
        raise UsageError(f"cannot use FANLINE_CONNECT_SECRETS_DIR, {folder}: {error.strerror}.", "connect") from None
    return f"${{directory:{folder}:{name}}}"
