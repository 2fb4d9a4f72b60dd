"""Once a minute, wakes whatever is due."""

from itx.app.cold_start import cold_start

with cold_start():
    from itx.app.lambdas import lambda_handler
    from itx.app.tick import build

    handler = lambda_handler(build)
