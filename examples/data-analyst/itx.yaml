# yaml-language-server: $schema=../itx.schema.json
name: data-analyst

# With no fetch and no credential, nothing that a file says can send its data elsewhere.
presets:
  - name: data-analyst
    instructionsFile: instructions.md
    capabilities: [chat, files, workspace]

slackChannels:
  - channel: ${ANALYST_CHANNEL}
    preset: data-analyst
