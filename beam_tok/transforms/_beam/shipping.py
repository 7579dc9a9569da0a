"""Gives workers what they need: the installed package as a wheel, its extras, and paths that they can reach."""

import base64
import hashlib
import re
import zipfile
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import SetupOptions

from beam_tok import __version__, storage
from beam_tok.errors import BeamTokError
from beam_tok.stores import extra_for
from beam_tok.transforms._beam.runners import BeamTokOptions, environment_of, temp_folder

_EXTRAS = "_beam_tok_extras"


def send_package(pipeline: beam.Pipeline) -> None:
    """Have Beam stage a wheel for the workers, unless they start here or the options say how they get the package."""
    setup, options = pipeline.options.view_as(SetupOptions), pipeline.options.get_all_options()
    environment, packages = environment_of(pipeline), setup.extra_packages or []
    has_own_image = options["sdk_container_image"] or (environment == "DOCKER" and options["environment_config"])
    if environment != "HERE" and not has_own_image and not any("beam_tok-" in name for name in packages):
        setup.extra_packages = [*packages, pack_wheel(temp_folder(pipeline))]
        setattr(pipeline, _EXTRAS, set())


def send_extras(pipeline: beam.Pipeline, extras: Iterable[object]) -> None:
    """Add extras to the wheel, if one is being sent. Anything that is not an extra's name is passed over."""
    sent = getattr(pipeline, _EXTRAS, None)
    if sent is not None and (new := {extra for extra in extras if isinstance(extra, str)} - sent):
        sent |= new
        pack_wheel(temp_folder(pipeline), sent)


def require_reachable(pipeline: beam.Pipeline, *paths: str) -> None:
    """Refuse a path that the workers cannot reach, and send them the clients for the others."""
    send_extras(pipeline, map(extra_for, paths))
    local = [path for path in paths if not storage.is_remote(path)]
    if local and environment_of(pipeline) != "HERE" and not pipeline.options.view_as(BeamTokOptions).shared_disk:
        raise BeamTokError(
            f"{local[0]} is a local path, which this runner's workers cannot reach: use gs:// or s3://, "
            "or pass --shared_disk if they all mount it"
        )


def pack_wheel(folder: str, extras: Iterable[str] = ()) -> str:
    """Write a wheel into `folder`, and return its path. The package is pure Python, so nothing needs building.

    A worker installs the wheel with no extras, so the needs of these `extras` are written as the wheel's own.
    """
    package, info = Path(__file__).parents[2], f"beam_tok-{__version__}.dist-info"
    try:
        about = metadata.distribution("beam-tok").read_text("METADATA") or ""
    except metadata.PackageNotFoundError:
        raise BeamTokError(
            "beam_tok is not installed, so it cannot be sent to the workers: pass --extra_package or "
            "--sdk_container_image"
        ) from None
    for extra in extras:
        about = re.sub(rf"(?m)^(Requires-Dist: [^;\n]+); extra == .{extra}.$", r"\1", about)
    about = re.sub(r"(?m)^Version: .*", f"Version: {__version__}", about, count=1)  # An editable install's may be old.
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
