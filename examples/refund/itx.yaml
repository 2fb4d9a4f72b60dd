# yaml-language-server: $schema=../itx.schema.json
name: refund

secrets:
  - key: PAYMENTS_TOKEN
    capabilities: [refunds]
  - PAYMENTS_WEBHOOK_SECRET

presets:
  - name: refunds
    prefix: refunds.
    instructions: You help the support team to refund orders. Say how each refund ended.
    capabilities: [chat, refunds]
    grants:
      streams: [/refunds/]

capabilities:
  - name: refunds
    sourceFile: refunds.js
    instructions: >
      await ctx.refunds.refund(orderId) asks why, waits for approval, and then for the money to go back.

# The approver sees the request itself, with the order and the reason that was chosen.
approvalRules:
  - path: fetch
    methods: [POST]
    hosts: ["${PAYMENTS_HOST}"]

# Each refund's news goes to a stream of its own, such as /refunds/re_1.
webhooks:
  - name: payments
    verify: standard
    secretName: PAYMENTS_WEBHOOK_SECRET
    events: [refund.succeeded, refund.failed]
    stream: /refunds
    streamKey: data.id
