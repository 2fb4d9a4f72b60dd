"""A botocore session that makes its first clients in under half the time, for cold starts."""

import gzip
from pathlib import Path
from typing import Any

from botocore.loaders import JSONFileLoader, Loader
from botocore.session import Session
from pydantic_core import from_json


def quick_session() -> Session:
    """It cannot list the available services."""
    session = Session()
    session.register_component("data_loader", _DirectLoader())
    return session


class _DirectLoader(Loader):
    """Loads a service's model by its name, where botocore would first list some 400 folders."""

    def __init__(self) -> None:
        super().__init__(file_loader=_PlainFileLoader())
        self._wanted: set[str] = set()

    def load_service_model(
        self, service_name: str, type_name: str, api_version: str | None = None
    ) -> Any:
        self._wanted.add(service_name)
        return super().load_service_model(service_name, type_name, api_version)

    def list_available_services(self, type_name: str) -> list[str]:
        return sorted(self._wanted)


class _PlainFileLoader(JSONFileLoader):
    """Reads megabytes of models into plain dicts, where botocore would make slower OrderedDicts."""

    def load_file(self, file_path: str) -> Any:
        if (plain := Path(f"{file_path}.json")).is_file():
            return from_json(plain.read_bytes())
        if (packed := Path(f"{file_path}.json.gz")).is_file():
            return from_json(gzip.decompress(packed.read_bytes()))
        return None
