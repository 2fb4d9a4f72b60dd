from tests.support.defining import define

TYPED = """
interface Order {
  id: string
  /** In cents. */
  total: number
  parent?: Order
}
type Status = "open" | "paid";
export default (ctx) => {
  /** Tidy up (naïvely). */
  const tidy = (a: string) => 1;
  return {
    /**
     * Refund, in cents.
     */
    refund({ orderId, cents }: { orderId: string; cents: number }) { return cents },
    async find(status: Status[], note = ")"): Promise<Order | null> { return null },
    /* No doc comment. */
    same: (a: number) => 1,
    tidy,
    count: (by?: "é€"): { n: number } => ({ n: 1 }),
  };
}"""


def declared(world, source):
    define(world, "shop", source)
    return world.result('ctx.describe("shop")')["declarations"].splitlines()


def test_types_and_doc_comments_are_described_and_searched(local_world):
    assert declared(local_world, TYPED) == [
        "/** Refund, in cents. */",
        "ctx.shop.refund({ orderId, cents }: { orderId: string; cents: number })"
        ": Promise<unknown>;",
        'ctx.shop.find(status: ("open" | "paid")[], note = ")"): Promise<{ id: string; '
        "/** In cents. */ total: number; parent?: Order } | null>;",
        "ctx.shop.same(a: number): Promise<unknown>;",
        "/** Tidy up (naïvely). */",
        "ctx.shop.tidy(a: string): Promise<unknown>;",
        'ctx.shop.count(by?: "é€"): Promise<{ n: number }>;',
    ]
    assert "ctx.shop.tidy" in str(local_world.result('ctx.search("naïvely")'))


def test_a_source_that_is_rewritten_for_its_enum_keeps_them_too(local_world):
    source = "(ctx) => { enum E { A }; return { /** Pick. */ pick(n: number): E { return E.A } } }"
    assert declared(local_world, source) == [
        "/** Pick. */",
        "ctx.shop.pick(n: number): Promise<E>;",
    ]
