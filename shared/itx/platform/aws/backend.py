"""The backend on AWS. Building it sends no request."""

from collections.abc import Mapping
from functools import partial

from itx.platform.aws.blobs import S3Blobs
from itx.platform.aws.clients import Clients
from itx.platform.aws.names import ResourceNames
from itx.platform.aws.queue import SqsQueue
from itx.platform.aws.secrets import SecretEnvironment, SecretsManagerKeys
from itx.platform.aws.table import DynamoTable
from itx.platform.backend import Backend
from itx.platform.clock import Clock, SystemClock
from itx.platform.function import Function


def aws_backend(env: Mapping[str, str], clock: Clock | None = None) -> Backend:
    clock = clock or SystemClock()
    names = ResourceNames.from_env(env)
    clients = Clients(env)
    return Backend(
        table=DynamoTable(clients, names.table),
        blobs=S3Blobs(clients, names),
        keys=SecretsManagerKeys(clients, names.root_key_secret, clock),
        turns=SqsQueue(clients, names.turns_queue, "ITX_TURNS_QUEUE"),
        executions=SqsQueue(clients, names.executions_queue, "ITX_EXECUTIONS_QUEUE"),
        env=SecretEnvironment(env, clients, names, clock),
        clock=clock,
        parser=_parser(clients, names),
    )


def _parser(clients: Clients, names: ResourceNames) -> Function | None:
    """The import is late, because `webhooks` and `tick` have no parser."""
    if not names.parser_function:
        return None
    from itx.platform.aws.function import LambdaFunction

    return LambdaFunction(clients, names.parser_function, partial(names.bucket_name, clients))
