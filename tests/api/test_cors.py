import httpx
import pytest

from itx import ItxError
from itx.api.cors import Cors
from tests.support.served import Served
from tests.support.world import ADMIN_TOKEN, PROJECT

APP = "https://app.example.com"
ALLOWED = "access-control-allow-origin"


def test_it_is_off_by_default(local_world):
    for method in ("GET", "OPTIONS"):
        assert ALLOWED not in local_world.http(method, "/agents", headers={"origin": APP}).headers


def test_only_a_listed_origin_may_read_answers_and_errors_of_the_api(world):
    world.restart(ITX_ALLOWED_ORIGINS="http://localhost:5173, https://App.example.com:443/")

    def allowed(path, origin=APP, **options):
        return world.http("GET", path, headers={"origin": origin}, **options).headers.get(ALLOWED)

    assert allowed("/agents") == allowed("/agents/nobody") == allowed("/agents", token=None) == APP
    assert allowed("//console/session") is None
    for other in (f"{APP}.example.net", "http://app.example.com", f"{APP}:8443", "null"):
        assert allowed("/agents", other) is None
        assert world.http("OPTIONS", "/agents", token=None, headers={"origin": other}).status == 403
    assert world.http("GET", "/agents").headers["vary"] == "origin"


@pytest.mark.parametrize("origin", ["app.example.com", f"{APP}/chat", "https://*.example.com"])
def test_what_is_not_an_origin_is_refused(origin):
    with pytest.raises(ItxError, match="ITX_ALLOWED_ORIGINS"):
        Cors.from_env({"ITX_ALLOWED_ORIGINS": origin})


def test_itx_serve_answers_a_preflight_and_lets_its_own_refusals_be_read(tmp_path):
    with (
        Served(tmp_path, ITX_ALLOWED_ORIGINS="*") as served,
        httpx.Client(
            base_url=served.url + PROJECT, headers={"origin": APP}, trust_env=False
        ) as page,
    ):
        preflight, refused = page.options("/agents/a/messages"), page.get("/agents")
        listed = page.get("/agents", headers={"authorization": f"Bearer {ADMIN_TOKEN}"})

    answers = [(each.status_code, each.headers[ALLOWED]) for each in (preflight, refused, listed)]
    assert answers == [(204, APP), (401, APP), (200, APP)]
    assert "authorization" in preflight.headers["access-control-allow-headers"]
    assert "access-control-allow-credentials" not in listed.headers
