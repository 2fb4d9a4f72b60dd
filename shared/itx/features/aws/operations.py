"""botocore's catalogue: finding an operation however a script spells it, and describing it.

The narrower the question that `describe` or `search` asks, the more detail it is given.
"""

import difflib
import html
import re
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import botocore.session
from botocore import xform_name
from botocore.model import (
    ListShape,
    MapShape,
    OperationModel,
    ServiceModel,
    Shape,
    StringShape,
    StructureShape,
)
from pydantic.alias_generators import to_camel

from itx.contexts.capability import Declaration
from itx.platform.errors import ItxError, unless_gone
from itx.platform.jsontext import Json
from itx.platform.typescript import typescript_of

SESSION = botocore.session.Session()
SESSION_LOCK = threading.RLock()
"""A session is not thread-safe, but its clients are. One session loads each model once."""

# The JavaScript SDK has other names for these services.
_ALIASES = {
    "cloudwatchlogs": "logs",
    "cognitoidentityprovider": "cognitoidp",
    "costexplorer": "ce",
    "elasticloadbalancingv2": "elbv2",
    "eventbridge": "events",
    "sfn": "stepfunctions",
}

# Searching every service would take many seconds and most of the runner's memory.
_SEARCHED = (
    *("logs", "cloudwatch", "cloudtrail", "cloudformation", "ec2", "ecs", "lambda", "s3"),
    *("dynamodb", "rds", "sqs", "sns"),
)
_OPTIONS = "options?: { region?: string; pages?: number }"
_MAX_ENUM = 20
_SCALARS = {"boolean": "boolean", "string": "string", "timestamp": "string", "blob": "string"}


@dataclass(frozen=True)
class Operation:
    service: str
    model: OperationModel

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def method(self) -> str:
        return xform_name(self.name)

    @property
    def path(self) -> list[str]:
        return ["aws", self.service, to_camel(self.method)]

    def __str__(self) -> str:
        return "ctx." + ".".join(self.path)


def _normalised(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


@cache
def service_names() -> dict[str, str]:
    with SESSION_LOCK:
        return {_normalised(name): name for name in SESSION.get_available_services()}


def find_service(spelt: str) -> str:
    names, key = service_names(), _normalised(spelt)
    found = names.get(_ALIASES.get(key, key))
    if found is None:
        raise _unknown(f"AWS service {spelt[:100]}", key, names.values(), "aws")
    return found


@cache
def operations_of(service: str) -> dict[str, Operation]:
    with SESSION_LOCK:
        model: ServiceModel = SESSION.get_service_model(service)
    return {
        _normalised(name): Operation(service, model.operation_model(name))
        for name in model.operation_names
    }


def find_operation(service_spelt: str, spelt: str) -> Operation:
    service = find_service(service_spelt)
    operations = operations_of(service)
    found = operations.get(_normalised(spelt))
    if found is None:
        offered = (each.path[-1] for each in operations.values())
        raise _unknown(f"operation {spelt[:100]} in {service}", spelt, offered, f"aws.{service}")
    return found


def _unknown(what: str, spelt: str, offered: Iterable[str], listing: str) -> ItxError:
    close = difflib.get_close_matches(spelt[:100], list(offered))
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    return ItxError("NOT_FOUND", f'There is no {what}.{hint} ctx.describe("{listing}") lists them.')


@cache
def searchable() -> list[Declaration]:
    return [_outline(each) for name in _SEARCHED for each in operations_of(name).values()]


def paths_near(below: list[str]) -> list[list[str]]:
    """One service's operations, or else the services. Rules know each by boto3's name alone."""
    if below:
        with unless_gone():
            return [each.path for each in operations_of(find_service(below[0])).values()]
    return [["aws", service] for service in service_names().values()]


def declared_under(path: list[str]) -> list[Declaration]:
    if len(path) > 1:
        return [_in_full(find_operation(path[0], path[1]))]
    if path:
        return [_outline(each) for each in operations_of(find_service(path[0])).values()]
    summary = (
        'ctx.describe("aws.SERVICE") lists its operations. Reads join their pages; a result with '
        "`truncated` has `next`, the parameters to add to go on. Times are ISO 8601, and bytes are "
        f"text or {{ base64 }}. The services: {', '.join(service_names().values())}."
    )
    signature = f"(params?: object, {_OPTIONS}): Promise<any>"
    return [Declaration(path=["aws", "SERVICE", "operation"], summary=summary, signature=signature)]


def _outline(operation: Operation) -> Declaration:
    shape = operation.model.input_shape
    params = ", ".join([*shape.required_members, "…"]) if shape else ""
    return Declaration(
        path=operation.path,
        summary=_first_sentence(operation.model.documentation),
        signature=f"({{ {params} }})" if params else "()",
    )


def _in_full(operation: Operation) -> Declaration:
    params = typescript_of(_schema(operation.model.input_shape, depth=4, explained=True))
    result = typescript_of(_schema(operation.model.output_shape, depth=4))
    signature = f"(params: {params}, {_OPTIONS}): Promise<{result}>"
    return _outline(operation).replace(signature=signature)


def _schema(shape: Shape | None, depth: int, explained: bool = False) -> Json:
    if shape is None or (depth == 0 and shape.type_name in ("structure", "map")):
        return {"type": "object"}
    if isinstance(shape, StructureShape):
        properties = {name: _schema(member, depth - 1) for name, member in shape.members.items()}
        for name, member in shape.members.items() if explained else ():
            properties[name]["description"] = _first_sentence(member.documentation)
        return {"type": "object", "properties": properties, "required": shape.required_members}
    if isinstance(shape, ListShape):
        return {"type": "array", "items": _schema(shape.member, depth - 1) if depth else {}}
    if isinstance(shape, MapShape):
        return {"type": "object", "additionalProperties": _schema(shape.value, depth - 1)}
    if isinstance(shape, StringShape) and 0 < len(shape.enum) <= _MAX_ENUM:
        return {"enum": shape.enum}
    return {"type": _SCALARS.get(shape.type_name, "number")}


def _first_sentence(documentation: str) -> str:
    body = re.sub(r"<(note|important)>.*?</\1>", "", documentation, flags=re.DOTALL)
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", body[:1_000])).split())
    return text.partition(". ")[0][:200]
