"""Google Cloud Storage."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from google.api_core import exceptions
from google.cloud import storage
from google.cloud.storage.retry import DEFAULT_RETRY

from beam_tok.stores.store import ChangedWhileRead, File, Store, bucket_and_key

_THREADS = 8  # The client keeps ten connections open.


def connect(_scheme: str, options: Any) -> Store:
    """`options` are a pipeline's, which may name a service account, or are None."""
    if options is None:
        return _Gcs(storage.Client(project=None))
    from apache_beam.io.gcp.gcsio import create_storage_client
    from apache_beam.options.pipeline_options import GoogleCloudOptions

    return _Gcs(create_storage_client(options, use_credentials=not options.view_as(GoogleCloudOptions).no_auth))


class _Gcs(Store):
    """Each of our writes is safe to repeat, so all are retried, though older clients would retry only some."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def status_of(self, error: Exception) -> int | None:
        return error.code if isinstance(error, exceptions.GoogleAPICallError) else None

    def describe(self, path: str) -> File | None:
        bucket, key = bucket_and_key(path)
        return (blob := self._client.bucket(bucket).get_blob(key)) and _to_file(bucket, blob)

    def files(self, folder: str, *, deep: bool, most: int | None = None) -> Iterator[File]:
        bucket, prefix = bucket_and_key(f"{folder}/")
        blobs = self._client.list_blobs(bucket, prefix=prefix, delimiter=None if deep else "/", max_results=most)
        return (_to_file(bucket, blob) for blob in blobs)

    def get(self, path: str) -> bytes:
        return self._blob(path).download_as_bytes(raw_download=True)

    def get_range(self, file: File, start: int, stop: int) -> bytes:
        try:
            # A raw download is not unpacked on the way, even if the object is marked as gzip.
            settings = {"raw_download": True, "checksum": None, "if_generation_match": int(file.version)}
            return self._blob(file.path).download_as_bytes(start=start, end=stop - 1, **settings)
        except exceptions.PreconditionFailed, exceptions.RequestRangeNotSatisfiable:
            raise ChangedWhileRead from None

    def put(self, path: str, data: IO[bytes], size: int, *, replace: bool) -> str | None:
        blob = self._blob(path)
        try:
            blob.upload_from_file(data, size=size, if_generation_match=None if replace else 0, retry=DEFAULT_RETRY)
        except exceptions.PreconditionFailed:
            return None
        return str(blob.generation)

    def copy(self, source: str, target: str) -> None:
        blob, token = self._blob(target), None
        while token := blob.rewrite(self._blob(source), token, retry=DEFAULT_RETRY)[0]:
            pass  # A large object takes several calls.

    def delete(self, paths: list[str]) -> None:
        def delete_one(path: str) -> None:
            with contextlib.suppress(exceptions.NotFound):
                self._blob(path).delete(retry=DEFAULT_RETRY)

        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(delete_one, paths))

    def _blob(self, path: str) -> Any:
        bucket, key = bucket_and_key(path)
        return self._client.bucket(bucket).blob(key)


def _to_file(bucket: str, blob: Any) -> File:
    return File(f"gs://{bucket}/{blob.name}", blob.size, blob.updated.timestamp(), str(blob.generation))
