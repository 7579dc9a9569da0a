"""Amazon S3, and stores that speak its protocol, such as MinIO and Ceph."""

import base64
import hashlib
import os
import time
from collections.abc import Iterator
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import IO, Any

import boto3
import botocore.session
from botocore import exceptions
from botocore.config import Config
from urllib3.exceptions import HTTPError

from beam_tok.stores.store import ChangedWhileRead, File, Store, bucket_and_key

_ATTEMPTS = 10
_LARGEST_SINGLE_UPLOAD = 64 << 20
_MOST_DELETED_AT_ONCE = 1000
_BROKEN_BODY = (exceptions.HTTPClientError, exceptions.IncompleteReadError, HTTPError)


def connect(_scheme: str, options: Any) -> Store:
    """`options` are a pipeline's, with any of Beam's --s3_* and --aws_* options, or are None."""
    if options is None:
        return _connect()
    from apache_beam.io.aws.clients.client_options import get_client_kwargs
    from apache_beam.options.pipeline_options import S3Options

    return _connect(api_version=options.view_as(S3Options).s3_api_version, **get_client_kwargs(options, S3Options))


@lru_cache(4)
def _connect(**settings: Any) -> Store:
    session = botocore.session.get_session()
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_parse_time)
    config = Config(
        max_pool_connections=64,
        retries={"mode": "standard", "total_max_attempts": int(os.environ.get("AWS_MAX_ATTEMPTS", _ATTEMPTS))},
        # Many stores other than Amazon's refuse the client's newer checksums. They all check the MD5 that we add.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    client = boto3.Session(botocore_session=session).client("s3", config=config, **settings)
    client.meta.events.register("before-sign.s3.DeleteObjects", _add_md5)
    return _S3(client)


class _S3(Store):
    def __init__(self, client: Any) -> None:
        self._client = client

    def status_of(self, error: Exception) -> int | None:
        is_reply = isinstance(error, exceptions.ClientError)
        return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode") if is_reply else None  # type: ignore[attr-defined]

    def describe(self, path: str) -> File | None:
        try:
            found = self._client.head_object(**_address(path))
        except exceptions.ClientError as error:
            if self.status_of(error) == 404:
                return None
            raise
        return File(path, found["ContentLength"], found["LastModified"].timestamp(), found["ETag"].strip('"'))

    def files(self, folder: str, *, deep: bool, most: int | None = None) -> Iterator[File]:
        bucket, prefix = bucket_and_key(f"{folder}/")
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=bucket, Prefix=prefix, PaginationConfig={"PageSize": most}, **{} if deep else {"Delimiter": "/"}
        )
        for found in (found for page in pages for found in page.get("Contents", ())):
            changed, version = found["LastModified"].timestamp(), found["ETag"].strip('"')
            yield File(f"s3://{bucket}/{found['Key']}", found["Size"], changed, version)

    def get(self, path: str) -> bytes:
        return self._download(_address(path))

    def get_range(self, file: File, start: int, stop: int) -> bytes:
        try:
            return self._download(
                _address(file.path) | {"Range": f"bytes={start}-{stop - 1}", "IfMatch": f'"{file.version}"'}
            )
        except exceptions.ClientError as error:
            if self.status_of(error) in (412, 416):
                raise ChangedWhileRead from None
            raise

    def put(self, path: str, data: IO[bytes], size: int, *, replace: bool) -> str | None:
        if size > _LARGEST_SINGLE_UPLOAD and replace:
            self._client.upload_fileobj(data, **_address(path))
            return ""
        body, condition = data.read(), {} if replace else {"IfNoneMatch": "*"}
        try:
            return self._client.put_object(**_address(path), Body=body, ContentMD5=_md5(body), **condition)[
                "ETag"
            ].strip('"')
        except exceptions.ClientError as error:
            if replace or self.status_of(error) not in (409, 412, 501):
                raise
        # The object is there, or another upload of it is under way, or this store has no conditional writes.
        data.seek(0)
        return None if self.describe(path) else self.put(path, data, size, replace=True)

    def copy(self, source: str, target: str) -> None:
        try:
            self._client.copy_object(CopySource=_address(source), **_address(target))
        except exceptions.ClientError as error:
            if self.status_of(error) != 400:
                raise
            self._client.copy(_address(source), **_address(target))  # An object of over 5 GB is copied in pieces.

    def delete(self, paths: list[str]) -> None:
        if len(paths) == 1:
            self._client.delete_object(**_address(paths[0]))
            return
        for first in range(0, len(paths), _MOST_DELETED_AT_ONCE):
            keys = [{"Key": bucket_and_key(path)[1]} for path in paths[first : first + _MOST_DELETED_AT_ONCE]]
            reply = self._client.delete_objects(
                Bucket=bucket_and_key(paths[0])[0], Delete={"Objects": keys, "Quiet": True}
            )
            for failed in reply.get("Errors", ()):
                raise OSError(f"{failed['Key']} cannot be deleted: {failed['Message']}")

    def _download(self, request: dict[str, str]) -> bytes:
        """The client retries a request that fails, but not one whose connection drops while the body arrives."""
        for attempt in range(_ATTEMPTS - 1):
            body = self._client.get_object(**request)["Body"]
            try:
                return body.read()
            except _BROKEN_BODY:
                time.sleep(0.05 * 2**attempt)
        return self._client.get_object(**request)["Body"].read()


def _address(path: str) -> dict[str, str]:
    return dict(zip(("Bucket", "Key"), bucket_and_key(path), strict=True))


def _md5(data: bytes) -> str:
    return base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()


def _add_md5(request: Any, **_others: Any) -> None:
    if "Content-MD5" not in request.headers:
        request.headers["Content-MD5"] = _md5(request.body)


def _parse_time(text: str) -> datetime:
    """The client's own parser takes most of the time of a long listing."""
    return datetime.fromisoformat(text) if text[0].isdigit() else parsedate_to_datetime(text)
