# yaml-language-server: $schema=../itx.schema.json
name: on-call

aws:
  roleArn: ${ONCALL_ROLE_ARN}

presets:
  - name: on-call
    instructionsFile: instructions.md
    capabilities: [chat, aws, service, memory]
    skills: [pool-exhausted]
    grants:
      capabilities: [aws]

slackChannels:
  - channel: ${ALERTS_CHANNEL}
    preset: on-call
    bots: ["${ALERT_BOT}"]
    threadsPerHour: 10

capabilities:
  - name: service
    sourceFile: service.js
    instructions: >
      await ctx.service.recentErrors(name) gives a service's errors of the last 15 minutes.
      await ctx.service.restart(name) replaces its tasks, once a person approves.

# Reading the logs asks nobody. Any change to AWS is held, and this rule says who may approve it.
approvalRules:
  - path: aws.ecs.updateService
    approvers: ["${ONCALL_APPROVER}"]
