"""Packs the installed package as a wheel, for workers that do not have it."""

import base64
import hashlib
import zipfile
from importlib import metadata
from pathlib import Path

from beam_tok import __version__
from beam_tok.errors import BeamTokError


def pack_wheel(folder: str) -> str:
    """Write a wheel into `folder`, and return its path. The package is pure Python, so nothing needs building."""
    package, info = Path(__file__).parents[2], f"beam_tok-{__version__}.dist-info"
    try:
        about = metadata.distribution("beam-tok").read_text("METADATA") or ""
    except metadata.PackageNotFoundError:
        raise BeamTokError(
            "beam_tok is not installed, so it cannot be sent to the workers: pass --extra_package or "
            "--sdk_container_image"
        ) from None
    sources = (path for path in sorted(package.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    files = {path.relative_to(package.parent).as_posix(): path.read_bytes() for path in sources}
    files[f"{info}/METADATA"] = about.encode()
    files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: beam_tok\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()

    wheel = f"{folder}/beam_tok-{__version__}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return wheel


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
