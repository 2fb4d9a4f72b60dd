"""What models reach for, and what scripts that began under version 1 see in its place."""

import base64

import pytest

from itx.sandbox.behaviour import CURRENT_VERSION, behaviour_of

READ = """const response = await fetch("http://site.invalid/");
    return [await response.clone().text(), await response.json()]"""


def fetched(run, body, charset, version=CURRENT_VERSION):
    script = run(READ, behaviour=behaviour_of(version))
    try:
        content = {"body": body.decode()}
    except UnicodeDecodeError:
        content = {"bodyBase64": base64.b64encode(body).decode()}
    headers = [["content-type", f"application/json; charset={charset}"]]
    script.answer(script.calls[0], {"status": 200, "headers": headers, **content})
    return script.result


@pytest.mark.parametrize(
    ("text", "written_in", "declared"),
    [
        ("①請求書", "cp932", "Shift_JIS"),
        ("請求書", "iso2022_jp", '"ISO-2022-JP"'),
        ("café €", "cp1252", "iso-8859-1"),
        ("café €", "utf-8", "iso-8859-1"),
        ("café €", "utf-8", "no-such-charset"),
    ],
)
def test_a_response_is_read_in_its_declared_charset(run, text, written_in, declared):
    assert fetched(run, f'"{text}"'.encode(written_in), declared) == [f'"{text}"', text]


def test_version_1_reads_every_response_as_utf8(run):
    assert fetched(run, '"café"'.encode("cp1252"), "windows-1252", 1)[1] == "caf\ufffd"


def test_the_error_for_buffer_names_a_stand_in_that_works(run):
    old, new = (
        run("Buffer.from('aGk', 'base64')", behaviour=behaviour_of(version)).error.message
        for version in (1, CURRENT_VERSION)
    )
    assert old == "Buffer is not defined" and "Uint8Array.fromBase64" in new

    advised = "new TextDecoder().decode(Uint8Array.fromBase64('Pz8_', { alphabet: 'base64url' }))"
    assert run(advised).result == "???"
