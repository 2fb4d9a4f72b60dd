"""Blobs on S3."""

from functools import cached_property

from itx.platform.aws.clients import Clients
from itx.platform.aws.names import ResourceNames
from itx.platform.errors import ItxError

_DOWNLOAD_SECONDS = 60


class S3Blobs:
    def __init__(self, clients: Clients, names: ResourceNames) -> None:
        self._clients = clients
        self._names = names

    @cached_property
    def _bucket(self) -> str:
        return self._names.bucket_name(self._clients)

    def put(self, name: str, data: bytes) -> None:
        self._clients.s3.put_object(Bucket=self._bucket, Key=name, Body=data)

    def get(self, name: str) -> bytes | None:
        s3 = self._clients.s3
        try:
            return s3.get_object(Bucket=self._bucket, Key=name)["Body"].read()
        except s3.exceptions.NoSuchKey:
            return None

    def size(self, name: str) -> int | None:
        listed = self._clients.s3.list_objects_v2(Bucket=self._bucket, Prefix=name, MaxKeys=1)
        return next((it["Size"] for it in listed.get("Contents", []) if it["Key"] == name), None)

    def download_link(self, name: str, content_type: str, disposition: str) -> str | None:
        asked = {
            "Bucket": self._bucket,
            "Key": name,
            "ResponseContentType": content_type,
            "ResponseContentDisposition": disposition,
            "ResponseCacheControl": "no-store",
        }
        s3 = self._clients.s3_for_links
        return s3.generate_presigned_url("get_object", asked, _DOWNLOAD_SECONDS)

    def upload_link(self, name: str, size: int, seconds: int) -> str:
        # The length is among the signed headers, so S3 refuses any other.
        wanted = {"Bucket": self._bucket, "Key": name, "ContentLength": size}
        return self._clients.s3_for_links.generate_presigned_url("put_object", wanted, seconds)

    def delete_under(self, folder: str) -> None:
        s3 = self._clients.s3
        listing = s3.get_paginator("list_objects_v2")
        # A page holds at most 1,000 names, which is also the most that one delete takes.
        for page in listing.paginate(Bucket=self._bucket, Prefix=f"{folder}/"):
            if not page.get("Contents"):
                continue
            answer = s3.delete_objects(
                Bucket=self._bucket,
                Delete={"Objects": [{"Key": it["Key"]} for it in page["Contents"]], "Quiet": True},
            )
            if errors := answer.get("Errors"):
                raise ItxError(
                    "UPSTREAM", f"S3 did not delete {errors[0]['Key']}: {errors[0]['Code']}."
                )

    def delete(self, name: str) -> None:
        self._clients.s3.delete_object(Bucket=self._bucket, Key=name)
