"""What a script's call asks of a server, and where that reaches, however the server is reached."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from itx.contexts.addresses import addresses_in
from itx.contexts.calls import Call
from itx.contexts.contexts import Definition
from itx.contexts.reach import OWN_SERVER, SERVER, Credential, Outward, host_of
from itx.features.mcp_client.tools import (
    CALL_TOOL,
    LIST_RESOURCES,
    LIST_TEMPLATES,
    READ_RESOURCE,
    Tool,
)
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.schema_values import with_integers

_LISTS = {LIST_RESOURCES: "resources/list", LIST_TEMPLATES: "resources/templates/list"}


class Request(Record):
    member: str
    """The name by which approval rules know the request."""
    method: str
    params: dict[str, Json] = {}
    tool: Tool | None = None

    @classmethod
    def of_tool(cls, tool: Tool, arguments: dict[str, Json]) -> "Request":
        params = {"name": tool.name, "arguments": with_integers(arguments, tool.input_schema)}
        return cls(member=tool.name, method="tools/call", params=params, tool=tool)

    @property
    def writes(self) -> bool:
        return self.tool is not None and not self.tool.read_only

    def reach(
        self, definition: Definition, url: str | None = None, secrets: tuple[Credential, ...] = ()
    ) -> Outward:
        """Only an operator's server is a fixed destination. Guarded code could name any."""
        is_operators = not definition.guarded
        server = Credential(kind=SERVER if is_operators else OWN_SERVER, name=definition.name)
        credentials = (server, *secrets) if is_operators or self.writes else secrets
        reach = Outward(self.writes, url, url and "POST", credentials, fixed=is_operators)
        if self.writes:
            return reach
        visits = tuple(self._addresses())
        hosts = sorted({host_of(each) or each for each in visits})
        return replace(reach, visits=visits, place=", ".join(hosts) or None)

    def _addresses(self) -> Iterator[str]:
        return addresses_in(self.params["arguments"] if self.tool else self.params)


def resource_request(call: Call, is_tool: Callable[[str], bool]) -> Request | None:
    """None if the call is not about resources. A server's own tool keeps its name."""
    server, member = call.path[0], ".".join(call.path[1:])
    if member not in (*_LISTS, READ_RESOURCE):
        return None
    # A tool never takes a string as its argument.
    gives_text = bool(call.args) and isinstance(call.args[0], str)
    if not gives_text and is_tool(member):
        return None
    if member in _LISTS:
        return Request(member=member, method=_LISTS[member])
    match call.args:
        case [str(uri)] | [{"uri": str(uri)}] if uri:
            return Request(member=member, method="resources/read", params={"uri": uri})
    raise ItxError(
        "BAD_REQUEST",
        f"ctx.{server}.{READ_RESOURCE}(uri) takes one URI. ctx.{server}.{LIST_RESOURCES}() "
        "lists them.",
    )


def names_its_tool(call: Call) -> bool:
    return call.path[1:] == [CALL_TOOL]


def wants_whole_result(call: Call) -> bool:
    """`callTool({name, arguments})` is the form of the protocol's clients, which give it all."""
    return names_its_tool(call) and len(call.args) == 1 and isinstance(call.args[0], dict)


def tool_and_arguments(call: Call) -> tuple[str, dict[str, Json]]:
    """The tool's name as the script spelt it, and its arguments."""
    server, spelling, args = call.path[0], ".".join(call.path[1:]), call.args
    if wants_whole_result(call):
        if not args[0].keys() <= {"name", "arguments"}:
            raise ItxError(
                "BAD_REQUEST",
                f"ctx.{server}.{CALL_TOOL}({{ name, arguments }}) takes no other field. Put the "
                "tool's own within `arguments`.",
            )
        spelling, args = args[0].get("name"), [args[0].get("arguments")]
    elif names_its_tool(call):
        spelling, args = args[0] if args else "", args[1:]
    arguments = {} if not args or args[0] is None else args[0]
    if not (spelling and isinstance(spelling, str)):
        raise ItxError(
            "BAD_REQUEST",
            f"Name a tool: ctx.{server}.TOOL(args) or ctx.{server}.{CALL_TOOL}"
            f'("TOOL", args). ctx.describe("{server}") lists them.',
        )
    if len(args) > 1 or not isinstance(arguments, dict):
        raise ItxError(
            "BAD_REQUEST",
            "A tool takes one object of named arguments. "
            f'ctx.describe("{server}.{spelling[:100]}") gives them.',
        )
    return spelling, arguments
