"""Recording what a set-up takes from its project: variables, secrets' hosts, servers' calls."""

from collections.abc import Iterator, Mapping

import httpx

from itx.api.definitions import MCP
from itx.client.json_client import JsonClient
from itx.contexts.contexts import BUILTIN
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, json_text
from itx.rehearsal.folder import RehearsalFolder, write_file, write_yaml
from itx.rehearsal.formats import OtherCapability, ProjectFacts, SecretFacts
from itx.rehearsal.redaction import Redactor
from itx.rehearsal.stage import Production

_COMMENT = """\
What `itx test` and `itx eval` take from the project. It holds no secret's value.
These variables win over the environment's, since the recordings depend on them."""
_WAIT_SECONDS = 25


def record_surroundings(
    client: JsonClient, production: Production, folder: RehearsalFolder, env: Mapping[str, str]
) -> Iterator[str]:
    """Add to what the folder has, and change none of it. Yields what a person should know."""
    listed = [each for each in client.items("caps.list") if each["kind"] != BUILTIN]
    old, redactor = production.facts, Redactor()
    variables = {
        name: env.get(name, "").strip() for name in sorted(production.setup.variables.used)
    }
    secrets = [
        SecretFacts.model_validate(it, extra="ignore")
        for it in client.items("secrets.list")
        if ":" not in it["key"]
    ]
    others = [OtherCapability.model_validate(each, extra="ignore") for each in listed]
    named = {*production.capabilities, *(each.name for each in old.capabilities)}
    found = ProjectFacts(
        variables=redactor.cleaned(variables) | old.variables,
        secrets=[
            *old.secrets,
            *(it for it in secrets if it.key not in {s.key for s in old.secrets}),
        ],
        capabilities=[
            *old.capabilities,
            *(
                each.replace(instructions=redactor.cleaned(each.instructions))
                for each in others
                if each.name not in named
            ),
        ],
    )
    if found != old:
        write_yaml(
            folder.facts_path, _COMMENT, found.model_dump(mode="json", exclude_defaults=True)
        )
        yield f"Wrote {folder.facts_path}."
    for each in listed:
        name, path = each["name"], folder.server_path(each["name"])
        url = production.capabilities.get(name, {}).get("openapi", {}).get("url")
        if path.exists() or not (url or each["kind"] == MCP):
            continue
        try:
            described = _document(url) if url else _tools(client, name)
        except ItxError as error:
            yield f"The calls of {name} were not saved in {path}: {error.message}"
        else:
            write_file(path, json_text(described, 2) + "\n")
            yield f"Wrote {path}."


def _tools(client: JsonClient, name: str) -> Json:
    """Only the server has the credentials, so a script asks it."""
    code = "(ctx, name) => ctx[name].listTools()"
    ran = client.call("executions.run", code=code, vars=name, wait=_WAIT_SECONDS)
    if ran["status"] != "completed":
        client.call("executions.cancel", execution_id=ran["executionId"])
        raise ItxError("TIMEOUT", f"ctx.{name}.listTools() did not answer in {_WAIT_SECONDS} s.")
    if not ran["ok"]:
        raise ItxError("UPSTREAM", ran["error"]["message"])
    return ran["result"]


def _document(url: str) -> Json:
    """Fetches an OpenAPI document. A YAML document is returned as text."""
    try:
        response = httpx.get(url, follow_redirects=True, timeout=_WAIT_SECONDS)
    except httpx.HTTPError as error:
        raise ItxError("OFFLINE", f"Its document could not be fetched ({error}).") from None
    if not response.is_success:
        raise ItxError("UPSTREAM", f"The request for its document got a {response.status_code}.")
    try:
        return response.json()
    except ValueError:
        return response.text
