# yaml-language-server: $schema=../itx.schema.json
name: webhook-triage

secrets:
  - key: GITHUB_TOKEN
    capabilities: [issues]
  - GITHUB_WEBHOOK_SECRET

# Anyone can write an issue, so the agent that reads one can only add a label. It does that
# without asking, because its preset names the capability and the token is bound to that.
presets:
  - name: triage
    capabilities: [issues]

capabilities:
  - name: issues
    sourceFile: issues.ts
    instructions: await ctx.issues.label(number, "bug" | "enhancement" | "question") labels an issue.

webhooks:
  - name: github
    verify: github
    secretName: GITHUB_WEBHOOK_SECRET
    events: [issues.opened]
    preset: triage
    channel: ${TRIAGE_CHANNEL:-}
    message: Give this new issue one label, then say in a sentence which and why.
