"""`python -m bayesodds`."""

from bayesodds.cli.app import app

app(prog_name="bayesodds")
