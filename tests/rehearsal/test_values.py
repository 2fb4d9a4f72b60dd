"""What the files can hold, and what is taken out of them."""

from base64 import b64encode, encodebytes
from urllib.parse import quote

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from itx.platform.jsontext import dump_json
from itx.rehearsal.folder import read_all, write_yaml
from itx.rehearsal.formats import ScriptTest
from itx.rehearsal.patterns import common_pattern, fits
from itx.rehearsal.redaction import Redactor

TEXT = st.text("a1e.: #-\n\r\t\xa0\x85\ufeff\x1a'\"<~é😀", max_size=8)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(VALUES)
@example("\n")
@example(["no", "null", "TRUE", "1e3", "007", "2026-01-01", "a \nb\xa0\n\n", {"<<": {"a": 1}}])
@example(["no", "null", "TRUE", "1e3", "007", "2026-01-01", "a \nb\xa0\n\n", 1e20, 1.0])
def test_a_value_is_read_as_it_was_written(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "values" / "tests" / "a.yaml"

    write_yaml(path, "A comment.", {"code": "1", "vars": value})

    assert dump_json(read_all([path], ScriptTest)[0].value.vars) == dump_json(value)


SECRET = "s3cr3tValue0123456789"


@pytest.mark.parametrize(
    "value",
    [
        {"refreshToken": SECRET},
        {"SecretString": f'{{"db": "{SECRET}"}}'},
        {"Parameter": {"Type": "SecureString", "Value": SECRET}},
        {"headers": [["x-auth", SECRET]]},
        {"body": f'{{ "client_secret": "{SECRET}" }}'},
        f"https://a.example/?key={SECRET}&b=1",
        f"postgres://user:{SECRET}@db",
        f"Use ghp_{SECRET} for it",
        f"curl -H 'Authorization: Bearer {SECRET}'",
        f"DB_PASSWORD={SECRET}\n",
        f"my password is {SECRET}.",
        f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n-----END RSA PRIVATE KEY-----",
        [f"It was {SECRET}", {"apiKey": SECRET}],
    ],
)
def test_a_credential_is_replaced_by_a_pattern_that_fits_it(value):
    cleaned = Redactor().cleaned(value)

    assert SECRET not in dump_json(cleaned)
    assert fits(cleaned, value, whole=True)


@pytest.mark.parametrize(
    "value",
    [
        {"author": "Somebody Else", "token_type": "bearer", "inputTokens": 5, "key": "daily"},
        {"headers": {"authorization": 'Bearer getSecret("KEY")'}},
        "f({ headers: { authorization: 'Bearer getSecret(\"KEY\")' }, token: body.token })",
        "const token = await login(); return { password: password, a: `token=${token}` }",
    ],
)
def test_what_only_resembles_one_stays(value):
    assert Redactor().cleaned(value) == value


@pytest.mark.parametrize(
    "key",
    [
        "q8Zr2LxV0mPe7TbK4wYh1NcD",
        "9f2c41d07be8a3569c10f4e2d8b7a635",
        "u7Gk/2PzQ9vXe4Lm+T1aB8cRw5YhN3dJs6Fo0KiE",
        "Zk3Vb9Qw-X7mR2tLp_8YcH4nJ6s",
        "acme_live_Zk3Vb9Qw-X7mR2tLp8YcH4nJ6sD1",
    ],
)
def test_a_key_with_no_telling_name_or_form_is_found_by_its_randomness(key):
    value = [f"Log in with {key}.", {"value": key}, f"https://a.example/hooks/{quote(key, '')}"]
    cleaned = Redactor().cleaned(value)

    hidden = "REDACTED_1"
    assert cleaned[:2] == [f"Log in with {hidden}.", {"value": hidden}]
    assert key[-12:] not in cleaned[2] and fits(cleaned, value, whole=True)


@pytest.mark.parametrize(
    "value",
    [
        ["https://a.example/ch_3MmlLrLkdIwHu7ix0snN0B15", '{"id": "ch_3MmlLrLkdIwHu7ix0snN0B15"}'],
        {"sha": "6dcb09b5b57875f334f61aebed695e2e4193db5e"},
        "550e8400-e29b-41d4-a716-446655440000 exe_a8313abe2bd7c748f3bc8910",
        "ctx.aws.ec2.getEbsDefaultKmsKeyId()",
        "ctx.aws.ec2.describeIpv6PoolsForAccount2(src/components/Button2/IndexPage)",
        {"body": dump_json({"content": encodebytes(b"A file of plain text.\n" * 9).decode()})},
        {"data": b64encode(bytes(range(256))).decode()},
    ],
)
def test_ids_names_and_encoded_data_stay(value):
    assert Redactor().cleaned(value) == value


def test_only_the_parts_that_vary_become_a_pattern():
    pattern = common_pattern([{"a": f"id-{it}/x", "b": it, "c": 1} for it in (10, 234)])

    assert fits(pattern, {"a": "id-5/x", "b": 0, "c": 1})
    for wrong in ({"a": "id-5/y"}, {"a": "id-five/x"}, {"b": "5"}, {"c": True}):
        assert not fits(pattern, {"a": "id-5/x", "b": 0, "c": 1} | wrong)
