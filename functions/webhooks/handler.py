"""Slack's events and other services' webhooks."""

from itx.app.cold_start import cold_start

with cold_start():
    from itx.app.lambdas import lambda_handler
    from itx.app.webhooks import build

    handler = lambda_handler(build)
