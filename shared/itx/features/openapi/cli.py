"""`itx connect openapi`."""

from pathlib import Path
from typing import Annotated

import typer

from itx.cli import arguments as a
from itx.cli.caps import header_argument
from itx.cli.connection import connect
from itx.cli.output import confirm_done
from itx.platform.jsontext import Json


def connect_openapi(
    name: Annotated[str, typer.Argument(help="Scripts call ctx.NAME.operationId(args).")],
    document: Annotated[str, typer.Argument(help="Its URL, or a JSON or YAML file.")],
    base_url: Annotated[
        str | None, typer.Option(help="Where calls go, in place of the document's server.")
    ] = None,
    auth: Annotated[
        list[str] | None,
        typer.Option(help="The KEY of a secret or a connection, or SCHEME=KEY for each scheme."),
    ] = None,
    header: Annotated[
        list[str] | None, typer.Option(help="Such as 'Name: Bearer getSecret(\"KEY\")'.")
    ] = None,
    instructions: Annotated[str | None, typer.Option(help="For the model: text, or @FILE.")] = None,
    private: Annotated[
        bool | None, typer.Option(help="Only for agents whose presets name it.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Validate, and define nothing.")] = False,
    agent: a.InAgent = None,
    context: a.InContext = None,
    as_json: a.AsJson = False,
) -> None:
    """Give scripts the operations of an OpenAPI document. Run it again to read a new version."""
    from itx.features.openapi.files import read_file

    is_url = "://" in document
    api = a.given(
        url=document.strip() if is_url else None,
        document=None if is_url else read_file(Path(document)),
        baseUrl=base_url,
        auth=auth and _auth(auth),
        headers=header and dict(map(header_argument, header)),
    )
    fields = a.given(
        instructions=instructions and a.content_argument(instructions), private=private
    )
    procedure = "caps.checkUpdate" if check else "caps.update"
    answer = connect().call(
        procedure, name=name, openapi=api, agent=agent, context=context, **fields
    )
    done = f"Defined ctx.{name}. `itx caps get {name}` shows its server and its operations."
    confirm_done(answer, as_json, "It is valid." if check else done)


def _auth(options: list[str]) -> Json:
    if all("=" in each for each in options):
        return dict(each.rsplit("=", 1) for each in options)
    if len(options) > 1:
        raise typer.BadParameter("Give one KEY, or SCHEME=KEY for each.", param_hint="--auth")
    return options[0]
