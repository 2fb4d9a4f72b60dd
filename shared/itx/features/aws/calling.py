"""One call of an AWS operation: checking it, sending it, joining its pages, and its errors."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions
from botocore.validate import ParamValidator
from pydantic import Field

from itx.capabilities.whole_lists import Page
from itx.contexts.calls import Call, Effect, Plan
from itx.contexts.reach import Credential, Outward
from itx.features.aws.classification import is_read, reveals_secrets
from itx.features.aws.operations import Operation, find_operation
from itx.features.aws.paging import Paging, pagination_of
from itx.features.aws.procedures import REGION, AwsRole, read_role
from itx.features.aws.sessions import AwsIdentity, Sessions
from itx.features.aws.values import from_aws, to_aws
from itx.platform.backend import Backend
from itx.platform.errors import ErrorCode, ItxError
from itx.platform.jsontext import Json
from itx.platform.records import Input
from itx.platform.texts import clip

_PAGING_SECONDS = 45
# botocore sends these to a host that a parameter names, which would get round egress.
_CHOOSE_THEIR_HOST = {("machinelearning", "Predict"), ("s3", "WriteGetObjectResponse")}
# The client fills these in, or makes text of an object, before it validates them.
_CLIENT_MAKES = {("glacier", "accountId"), ("s3", "CopySource")}
_NEVER_CONNECTED = (exceptions.EndpointConnectionError, exceptions.ConnectTimeoutError)
_CODES: list[tuple[tuple[str, ...], ErrorCode]] = [
    (("Throttl", "TooManyRequests", "RequestLimitExceeded", "SlowDown"), "RATE_LIMITED"),
    (("AccessDenied", "Unauthorized", "403"), "FORBIDDEN"),
    (("NotFound", "NoSuch", "NonExistent", "DoesNotExist", "404"), "NOT_FOUND"),
]


class Options(Input):
    region: str | None = Field(None, pattern=REGION)
    pages: int | None = Field(None, ge=1, le=100)


class AwsCalls:
    """Plans the calls of `ctx.aws`, and makes them."""

    def __init__(self, backend: Backend) -> None:
        self._limits = backend.limits
        self._sessions = Sessions(backend)

    def plan(self, call: Call) -> Plan:
        role = read_role(call.store, call.project)
        if role is None:
            raise ItxError(
                "OFFLINE",
                "The project names no AWS role. An operator can run `itx connect aws ROLE_ARN`.",
            )
        operation, params, options = _parse(call)
        reads = is_read(operation)
        return Plan(
            Effect.READ if reads else Effect.UNSAFE,
            lambda: self._run(call, role, operation, params, options),
            path=operation.path,
            reach=Outward(
                writes=not reads,
                credentials=(Credential(kind="aws", name=role.role_arn),),
                fixed=True,
            ),
            guarded=not reads or reveals_secrets(operation, params),
        )

    def _run(
        self, call: Call, role: AwsRole, operation: Operation, params: Page, options: Options
    ) -> Page:
        reads, deadline = is_read(operation), time.monotonic() + _PAGING_SECONDS
        identity = AwsIdentity(call.project, call.scope.agent, role.role_arn)
        client = self._sessions.client(
            identity, operation.service, options.region or role.region, retries=reads
        )

        def fetch(given: Page) -> Page:
            with _explaining_failure(operation):
                # A later page's token has been through JSON, so it must be converted back.
                answer = getattr(client, operation.method)(**_converted(operation, given))
                answer.pop("ResponseMetadata", None)
                page: Page = from_aws(answer, self._limits)
            return page

        pagination = pagination_of(operation, params) if reads else None
        if pagination is None:
            return fetch(params)
        return Paging(pagination, params, options.pages).read(
            fetch,
            max_bytes=self._limits.max_value_bytes * 9 // 10,
            may_continue=lambda: time.monotonic() < deadline and not call.abandoned.is_set(),
        )


def _parse(call: Call) -> tuple[Operation, Page, Options]:
    given: list[Json] = [{} if each is None else each for each in [*call.args, None, None]]
    params, options = given[:2]
    if len(call.path) != 3 or len(call.args) > 2 or not isinstance(params, dict):
        raise ItxError(
            "BAD_REQUEST",
            "Call ctx.aws.SERVICE.operation({ …parameters }, { region?, pages? }), as in "
            "ctx.aws.s3.listBuckets().",
        )
    operation = find_operation(*call.path[1:])
    if operation.model.has_event_stream_input or operation.model.has_event_stream_output:
        raise ItxError("BAD_REQUEST", f"{operation} streams events, which a script cannot take.")
    if (operation.service, operation.name) in _CHOOSE_THEIR_HOST:
        raise ItxError("FORBIDDEN", f"{operation} chooses its own endpoint, which no script may.")
    converted = _converted(operation, params)
    with _explaining_failure(operation):
        _validate(operation, converted)
    return operation, converted, Options.parse(options)


def _validate(operation: Operation, params: Page) -> None:
    """Check as the client will, so that nobody is asked to approve a call that cannot be sent."""
    shape = operation.model.input_shape
    if shape is None:
        return
    completed = dict(params)
    for name, member in shape.members.items():
        if member.metadata.get("idempotencyToken") or (operation.service, name) in _CLIENT_MAKES:
            completed[name] = "x" * member.metadata.get("min", 1)
    report = ParamValidator().validate(completed, shape)
    if report.has_errors():
        raise exceptions.ParamValidationError(report=report.generate_report())


def _converted(operation: Operation, params: Page) -> Page:
    converted: Page = to_aws(params, operation.model.input_shape, str(operation))
    return converted


@contextmanager
def _explaining_failure(operation: Operation) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        raise _refusal(operation, error) from None
    except (exceptions.ParamValidationError, exceptions.EndpointProviderError) as error:
        how = f'ctx.describe("{".".join(operation.path)}") gives its parameters.'
        raise ItxError("BAD_REQUEST", f"{clip(str(error), 1_000)}\n{how}") from None
    except exceptions.BotoCoreError as error:
        if is_read(operation) or isinstance(error, _NEVER_CONNECTED):
            raise ItxError("UPSTREAM", f"{operation} changed nothing: {error}") from None
        raise ItxError(
            "OUTCOME_UNKNOWN",
            f"{operation} may have taken effect, and was not repeated: {error} Check what "
            "happened before calling it again.",
        ) from None


def _refusal(operation: Operation, error: exceptions.ClientError) -> ItxError:
    reported, metadata = error.response.get("Error", {}), error.response.get("ResponseMetadata")
    name, status = reported.get("Code") or "", metadata["HTTPStatusCode"] if metadata else 500
    otherwise: ErrorCode = "BAD_REQUEST" if 400 <= status < 500 else "UPSTREAM"
    code = next((code for marks, code in _CODES if any(m in name for m in marks)), otherwise)
    return ItxError(
        code,
        f"AWS answered {operation} with {name}: {clip(reported.get('Message') or '', 2_000)}",
        {"awsCode": name, "status": status, "requestId": metadata and metadata.get("RequestId")},
    )
