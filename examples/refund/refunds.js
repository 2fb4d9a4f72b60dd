export default (ctx) => ({
  async refund(order) {
    const { answer: reason } = await ctx.chat.ask({
      question: `Why is order ${order} being refunded?`,
      options: ["Damaged", "Never arrived", "Do not refund"],
    });
    if (reason === "Do not refund") return "Nothing was refunded.";

    const response = await fetch("${env:PAYMENTS_SCHEME:-https}://${env:PAYMENTS_HOST}/refunds", {
      method: "POST",
      headers: {
        authorization: 'Bearer getSecret("PAYMENTS_TOKEN")',
        "content-type": "application/json",
      },
      body: JSON.stringify({ order, reason }),
    });
    if (!response.ok) throw new Error(`The payment service answered ${response.status}.`);
    const { id } = await response.json();

    // The webhook may come before this line runs. An earlier event counts too.
    const event = await ctx.streams.get(`/refunds/${id}`).wait({ timeoutMs: 14 * 86_400_000 });
    return `Refund ${id} of order ${order}: ${event.type}`;
  },
});
