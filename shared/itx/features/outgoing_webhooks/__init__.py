"""Outgoing webhooks: signed requests that tell a program of answers, approvals and failures."""
