"""The whole product in this process, with a few tools that cost nothing themselves."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from itx.contexts.calls import Call, Effect
from itx.contexts.methods import Methods, method
from itx.contexts.reach import WITHIN
from itx.contexts.scope import Scope
from itx.platform.backend import Backend
from itx.platform.jsontext import Json
from itx.sandbox.pool import SandboxPool
from tests.support.model_server import ModelServer
from tests.support.world import World


class Tools(Methods):
    name = "tools"
    reach = WITHIN

    def instructions(self, scope: Scope) -> str:
        return "ctx.tools.order(n) gives order n, with its `cents`."

    @method(Effect.READ)
    def echo(self, call: Call, value: Json) -> Json:
        return value

    @method(Effect.UNSAFE)
    def echo_at_most_once(self, call: Call, value: Json) -> Json:
        return value

    @method(Effect.READ)
    def order(self, call: Call, number: int) -> Json:
        return order(number)


def order(number: int) -> dict[str, Json]:
    return {
        "number": number,
        "cents": 1000 + 37 * number,
        "status": "shipped",
        "customer": {"id": f"cus_{number:06d}", "country": "NL"},
        "lines": [{"sku": f"SKU-{number}-{line}", "quantity": line} for line in (1, 2, 3)],
    }


@contextmanager
def product(backend: Backend, model: ModelServer | None = None, **env: str) -> Iterator[Any]:
    """A World whose workers never poll, so that its counts do not depend on its speed."""
    quiet = {"ITX_POLL_SECONDS": "600", "ITX_LEASE_SECONDS": "600"}
    with closing(SandboxPool(backend.limits)) as pool:
        world = World(backend, model, lambda _: pool, **quiet, **env)
        world.kernel.registry.catalogue.add(Tools())
        yield world
