import re
from posixpath import dirname, normpath

import pytest

from itx.console.assets import assets
from itx.console.pages import MAX_RENDERED_CHARS, MAX_RENDERED_TEXTS
from scripts.procedures import declared_procedures


def texts_of(suffix):
    return {path: each.body.decode() for path, each in assets().items() if path.endswith(suffix)}


def test_the_page_needs_no_token_and_may_run_only_its_own_scripts(local_world):
    page = local_world.http("GET", "//", token=None)

    assert page.status == 200
    assert page.headers["content-type"] == "text/html; charset=utf-8"
    assert "set-cookie" not in page.headers
    policy = dict(
        part.split(" ", 1) for part in page.headers["content-security-policy"].split("; ")
    )
    assert policy.pop("img-src") == "'self' blob:"
    assert set(policy.values()) == {"'none'", "'self'", "'script'"}
    assert policy["default-src"] == policy["frame-ancestors"] == policy["trusted-types"] == "'none'"
    assert policy["require-trusted-types-for"] == "'script'"


def test_the_page_may_connect_to_its_bucket_and_to_no_other_host(world):
    policy = world.http("GET", "//", token=None).headers["content-security-policy"]

    link = world.ok("POST", "/uploads", {"size": 1})["url"]
    bucket = re.findall(r"^https?://[^/]+", link)
    assert re.search("connect-src (.*?);", policy)[1].split() == ["'self'", *bucket]


def test_the_page_is_revalidated_and_what_it_loads_is_kept_for_good(local_world):
    page = local_world.http("GET", "//")
    script = local_world.http("GET", "/" + re.search(r'src="(.*?)"', page.body.decode())[1])

    assert page.headers["cache-control"] == "no-cache"
    assert "immutable" in script.headers["cache-control"]
    assert script.headers["content-type"].startswith("text/javascript")
    known = {"if-none-match": f'"other", W/{page.headers["etag"]}'}
    again = local_world.http("GET", "//", headers=known)
    assert (again.status, again.body) == (304, b"")
    assert local_world.http("GET", "//", headers={"if-none-match": '"other"'}).body == page.body


@pytest.mark.parametrize("name", ["../pages.py", "%2e%2e/pages.py", "deno.json", "index.html", ""])
def test_no_other_file_is_served(local_world, name):
    folder = dirname(next(iter(texts_of("/main.js"))))
    assert local_world.http("GET", f"/{folder}/{name}").error == (404, "NOT_FOUND")


def test_all_that_the_page_and_its_modules_load_is_served_here():
    wanted = re.findall(r'(?:src|href)="(.*?)"', assets()["/"].body.decode())
    for path, text in (texts_of(".js") | texts_of(".css")).items():
        found = re.findall(r'(?: from |url\()"([^"\s]+)"', text)
        wanted += [normpath(f"{dirname(path)}/{each}") for each in found]

    assert set(wanted) == set(assets()) - {"/"}


def test_every_procedure_that_the_console_names_exists():
    before = r"(?:call|can|list|act|suggest)\(\s*|callOnce\(\s*api,\s*|procedure: |needs: "
    naming = re.compile(rf'\b(?:{before})"(\w+\.\w+)"')
    named = {name for text in texts_of(".js").values() for name in naming.findall(text)}

    assert "agents.sendMessage" in named
    assert named - set(declared_procedures()) == set()


def test_a_session_has_the_routes_that_its_token_may_call(local_world):
    def session(**fields):
        token = local_world.ok("POST", "/tokens", fields)["token"]
        return local_world.ok("GET", "//console/session", token=token)

    admin = local_world.ok("GET", "//console/session")
    assert admin["model"] == "openai:scripted"
    assert admin["routes"]["agents.stop"] == "POST /v1/projects/{project}/agents/{agent}/stop"
    assert "projects.list" in admin["routes"].keys() - session()["routes"].keys()
    assert "secrets.list" in session()["routes"].keys() - session(agent="a")["routes"].keys()
    assert "agents.list" not in session(capabilities=["approvals"])["routes"]


@pytest.mark.parametrize("route", ["GET //console/session", "POST //console/render"])
def test_its_routes_take_a_bearer_token_and_no_cookie(local_world, route):
    cookie = {"cookie": "token=admin-token-for-tests"}
    assert local_world.http(*route.split(), token=None, headers=cookie).status == 401
    assert local_world.http(*route.split(), token="wrong").status == 401


def test_texts_are_rendered_in_order_and_up_to_a_limit(local_world):
    def render(*texts):
        return local_world.http("POST", "//console/render", {"texts": list(texts)})

    prose, code = render({"text": "hi"}, {"text": "*x*", "language": "text"}).json["trees"]
    assert (prose, code) == ([{"tag": "p", "attributes": {}, "children": ["hi"]}], ["*x*"])
    assert render({"text": "*a" * 2_000 + "*" * 4_000}, {"text": ">" * 5_000}).status == 200
    assert render({"text": "x" * MAX_RENDERED_CHARS}, {"text": "x"}).error == (413, "TOO_LARGE")
    assert render(*[{"text": ""}] * (MAX_RENDERED_TEXTS + 1)).error == (400, "BAD_REQUEST")
