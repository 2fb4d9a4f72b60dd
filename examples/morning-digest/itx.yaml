# yaml-language-server: $schema=../itx.schema.json
name: morning-digest

secrets:
  - key: STATUS_TOKEN
    agents: [schedule.morning-digest.]

presets:
  - name: digest
    capabilities: [gmail, fetch, ai]

schedules:
  - key: morning-digest
    cron: "0 8 * * 1-5"
    timezone: ${DIGEST_TIMEZONE:-UTC}
    codeFile: digest.js
    preset: digest
    channel: ${DIGEST_CHANNEL}
