import dataclasses
from concurrent.futures import ThreadPoolExecutor

import pytest

from itx.access.people import People
from itx.access.projects import Projects
from itx.access.tokens import Tokens
from itx.access.vault import Vault
from tests.support.refusals import refused


def tokens_of(backend):
    return Tokens(backend, Projects(backend), Vault(backend), People(backend))


def test_a_token_stands_for_its_project_agent_and_capabilities(backend):
    Projects(backend).create("a_tok_b")
    whole = tokens_of(backend).mint("a_tok_b")
    narrow = tokens_of(backend).mint("default", agent="ada", capabilities=[])

    principal = tokens_of(backend).authenticate(whole.token)
    assert (principal.kind, principal.project, principal.capabilities) == (
        "project",
        "a_tok_b",
        None,
    )
    assert principal.actor == f"token:{whole.token_id}"
    principal = tokens_of(backend).authenticate(narrow.token)
    assert (principal.kind, principal.agent, principal.capabilities) == ("agent", "ada", [])


def test_only_a_hash_is_stored(local_backend):
    minted = tokens_of(local_backend).mint("default")
    (row,) = local_backend.table.query("tokens#default")
    assert minted.token[-48:] not in row.data + repr(minted)


def test_a_token_expires_and_says_so(local_backend, clock):
    tokens = tokens_of(local_backend)
    short, usual = tokens.mint("default", ttl_seconds=60), tokens.mint("default")
    clock.advance(59)
    assert tokens.authenticate(short.token).token_id == short.token_id
    clock.advance(1)
    with refused("UNAUTHORIZED", "expired", short.expires_at):
        tokens.authenticate(short.token)
    assert [info.token_id for info in tokens.list("default")] == [usual.token_id]
    clock.advance(90 * 24 * 3600)
    with refused("UNAUTHORIZED", "expired"):
        tokens.authenticate(usual.token)


def test_revoking_touches_only_the_named_token_or_agent(backend):
    Projects(backend).create("acme")
    tokens = tokens_of(backend)
    one, ada, kept = (tokens.mint("default", agent) for agent in (None, "ada", "ada2"))
    namesake = tokens.mint("acme", "ada")
    with refused("NOT_FOUND"):
        tokens.revoke("acme", kept.token_id)
    tokens.revoke("default", one.token_id)
    tokens.revoke_agent("default", "ada")
    for gone in (one, ada):
        with refused("UNAUTHORIZED", "revoked"):
            tokens.authenticate(gone.token)
    assert [tokens.authenticate(it.token).agent for it in (kept, namesake)] == ["ada2", "ada"]


def test_altered_and_odd_tokens_are_unauthorized(local_backend):
    Projects(local_backend).create("acme")
    tokens = tokens_of(local_backend)
    admin, _ = tokens.ensure_admin_token()
    good = tokens.mint("default").token
    altered = [good[:-48] + "0" * 48, good.replace("default", "acme"), good + "\n", admin[:-1]]
    for text in [*altered, "", "é", "\ud800", "\0", "itx_admin_", "x" * 100_000]:
        with refused("UNAUTHORIZED", "not valid"):
            tokens.authenticate(text)


@pytest.mark.parametrize(
    "wrong",
    [{"ttl_seconds": ttl} for ttl in (0, -1, 1e18, float("nan"))]
    + [{"agent": ""}, {"label": "x" * 201}],
)
def test_a_bad_request_mints_nothing(local_backend, wrong):
    with refused("BAD_REQUEST"):
        tokens_of(local_backend).mint("default", **wrong)
    assert tokens_of(local_backend).list("default") == []


def test_a_missing_project_has_no_tokens_minted(local_backend):
    with refused("NOT_FOUND"):
        tokens_of(local_backend).mint("nowhere")


def test_processes_that_start_together_agree_on_one_admin_token(backend):
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: tokens_of(backend).ensure_admin_token(), range(4)))
    (token,) = {token for token, _ in answers}
    assert sum(generated for _, generated in answers) == 1
    assert tokens_of(backend).authenticate(token).actor == "admin"
    (row,) = backend.table.query("credentials#_system")
    assert token not in row.data


def test_a_configured_admin_token_displaces_the_generated_one(local_backend):
    generated, _ = tokens_of(local_backend).ensure_admin_token()
    tokens = tokens_of(dataclasses.replace(local_backend, env={"ITX_ADMIN_TOKEN": "chosen\r\n"}))
    assert tokens.ensure_admin_token() == ("chosen", False)
    assert tokens.authenticate("chosen").kind == "admin"
    with refused("UNAUTHORIZED"):
        tokens.authenticate(generated)


def test_an_empty_setting_lets_nobody_in(local_backend):
    with refused("UNAUTHORIZED"):
        tokens_of(dataclasses.replace(local_backend, env={"ITX_ADMIN_TOKEN": ""})).authenticate("")
