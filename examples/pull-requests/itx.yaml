# yaml-language-server: $schema=../itx.schema.json
name: pull-requests

# Each person signs in to GitHub for themselves, and only the capability below gets their token.
connections:
  - key: GITHUB
    provider: github
    per: person
    capabilities: [github]
    hosts: ["${GITHUB_API_URL:-https://api.github.com}"]
    oauth:
      authorizeUrl: ${GITHUB_URL:-https://github.com}/login/oauth/authorize
      tokenUrl: ${GITHUB_URL:-https://github.com}/login/oauth/access_token
      clientId: ${GITHUB_CLIENT_ID}
      clientSecretName: GITHUB_CLIENT_SECRET

# The preset names the capability, so a request needs no approval. Where anyone else has spoken,
# its person still confirms the use of their account.
presets:
  - name: pull-requests
    prefix: slack.
    instructions: Open pull requests for those who ask, and answer with the link.
    capabilities: [chat, github]

capabilities:
  - name: github
    sourceFile: github.ts
    instructions: >
      await ctx.github.openPullRequest({ branch, title, body }) opens a draft pull request for a
      branch that has been pushed, as the person who asked, and gives its URL.

budgets:
  - { key: "person:*", dailyTokens: 500000 }
