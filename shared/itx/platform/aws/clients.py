"""AWS clients, each made on first use: a cold start pays only for the services that it calls."""

import threading
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import botocore.session
from botocore.config import Config
from botocore.exceptions import ClientError, NoRegionError

from itx.platform.aws.session import quick_session
from itx.platform.errors import ItxError

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient
    from mypy_boto3_lambda import LambdaClient
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_secretsmanager import SecretsManagerClient
    from mypy_boto3_sqs import SQSClient
    from mypy_boto3_sts import STSClient

# These are shared by a script's calls in flight and, under `itx serve`, by every worker.
_POOLED_CONNECTIONS = 100


class Clients:
    """Endpoint, region and credentials come from `env`, else from wherever boto3 would look."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        # Clients are thread-safe, but the session that makes them is not.
        self._lock = threading.Lock()
        self._session: botocore.session.Session | None = None

    @cached_property
    def dynamodb(self) -> "DynamoDBClient":
        client: DynamoDBClient = self.create("dynamodb", "DYNAMODB")
        return client

    @cached_property
    def sqs(self) -> "SQSClient":
        client: SQSClient = self.create("sqs", "SQS")
        return client

    @cached_property
    def sqs_for_long_polls(self) -> "SQSClient":
        client: SQSClient = self.create("sqs", "SQS", read_timeout_seconds=30)
        return client

    @cached_property
    def s3(self) -> "S3Client":
        client: S3Client = self.create("s3", "S3", read_timeout_seconds=30)
        return client

    @cached_property
    def s3_for_links(self) -> "S3Client":
        """By default botocore presigns in a way that newer buckets refuse or redirect."""
        style = "path" if self.custom_endpoint("S3") else "virtual"
        signing = {"signature_version": "s3v4", "s3": {"addressing_style": style}}
        client: S3Client = self.create("s3", "S3", options=signing)
        return client

    @cached_property
    def functions(self) -> "LambdaClient":
        client: LambdaClient = self.create("lambda", "LAMBDA", read_timeout_seconds=130)
        return client

    @cached_property
    def secrets(self) -> "SecretsManagerClient":
        client: SecretsManagerClient = self.create("secretsmanager", "SECRETS_MANAGER")
        return client

    @cached_property
    def sts(self) -> "STSClient":
        client: STSClient = self.create("sts", "STS")
        return client

    def custom_endpoint(self, service_id: str) -> str | None:
        return self._first(f"AWS_ENDPOINT_URL_{service_id}", "AWS_ENDPOINT_URL")

    def create(
        self,
        service: str,
        service_id: str,
        read_timeout_seconds: float = 10,
        options: Mapping[str, Any] | None = None,
    ) -> Any:
        config = Config(
            connect_timeout=3,
            read_timeout=read_timeout_seconds,
            retries={"mode": "standard", "max_attempts": 4},
            max_pool_connections=_POOLED_CONNECTIONS,
            tcp_keepalive=True,
            **(options or {}),
        )
        with self._lock:
            self._session = self._session or quick_session()
            try:
                return self._session.create_client(
                    service,
                    region_name=self._first("AWS_REGION", "AWS_DEFAULT_REGION"),
                    endpoint_url=self.custom_endpoint(service_id),
                    aws_access_key_id=self._first("AWS_ACCESS_KEY_ID"),
                    aws_secret_access_key=self._first("AWS_SECRET_ACCESS_KEY"),
                    aws_session_token=self._first("AWS_SESSION_TOKEN"),
                    config=config,
                )
            except NoRegionError:
                raise ItxError("BAD_REQUEST", "No AWS region is set. Set AWS_REGION.") from None

    def _first(self, *names: str) -> str | None:
        return next(filter(None, map(self._env.get, names)), None)


def error_code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def missing_resource(what: str, variable: str) -> ItxError:
    return ItxError(
        "INTERNAL",
        f"{what} does not exist in this AWS account and region. Set {variable}, "
        "or run `itx serve --backend aws --create-resources` once.",
    )
