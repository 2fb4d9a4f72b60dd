"""Everything that a backend holds, read behind the product's back."""

import sqlite3
from contextlib import closing
from pathlib import Path

from itx.platform.aws.clients import Clients
from itx.platform.aws.names import ResourceNames
from itx.platform.local.table import SqliteTable


def stored_texts(backend):
    """One text for each row, with its key, and one for each blob."""
    if isinstance(backend.table, SqliteTable):
        return _on_disk(backend.table._writer.execute("PRAGMA database_list").fetchone()[2])
    clients, names = Clients(backend.env), ResourceNames.from_env(backend.env)
    pages = clients.dynamodb.get_paginator("scan").paginate(TableName=names.table)
    objects = clients.s3.list_objects_v2(Bucket=names.bucket_name(clients)).get("Contents", [])
    rows = [str(item) for page in pages for item in page["Items"]]
    return rows + [backend.blobs.get(each["Key"]).decode(errors="replace") for each in objects]


def _on_disk(database):
    with closing(sqlite3.connect(database)) as connection:
        rows = [" ".join(row) for row in connection.execute("SELECT pk, sk, data FROM rows")]
    blobs = Path(database).with_name("blobs").rglob("*")
    return rows + [path.read_text(errors="replace") for path in blobs if path.is_file()]
