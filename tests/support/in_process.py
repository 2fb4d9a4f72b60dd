"""The Python client and the command line, joined to a World with no socket between."""

import io
import os
import sys
from dataclasses import dataclass
from functools import partial
from unittest import mock

import httpx

from itx import Client
from itx.app.cli import main
from itx.client.json_client import JsonClient
from itx.rehearsal.in_process import answer_in_process
from tests.support.world import ADMIN_TOKEN

URL = "http://127.0.0.1:1"


def answer(world, request):
    """The workers run before each read, as if the client had been slower than they."""
    if request.method == "GET":
        world.settle()
    return answer_in_process(world.gateway.answer, request)


def client_of(world, token=ADMIN_TOKEN, through=answer):
    return Client(URL, token, transport=httpx.MockTransport(partial(through, world)), env={})


@dataclass
class Ran:
    code: int
    out: str
    err: str


def run_cli(world, *arguments, stdin=b"", through=answer, **env):
    """Run `itx` in this process. With no world, it finds no server."""
    streams = {
        name: io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", write_through=True)
        for name, data in (("stdin", stdin), ("stdout", b""), ("stderr", b""))
    }
    transport = httpx.MockTransport(partial(through, world))
    found = {"ITX_URL": URL, "ITX_TOKEN": ADMIN_TOKEN} if world else {"XDG_STATE_HOME": os.getcwd()}
    with (
        mock.patch.dict(os.environ, {**found, **env}),
        mock.patch.multiple(sys, argv=["itx", *map(str, arguments)], **streams),
        mock.patch("itx.client.json_client.JsonClient", partial(JsonClient, transport=transport)),
    ):
        try:
            main()
        except SystemExit as ended:
            code = ended.code
    out, err = (streams[name].buffer.getvalue().decode() for name in ("stdout", "stderr"))
    return Ran(code, out, err)
