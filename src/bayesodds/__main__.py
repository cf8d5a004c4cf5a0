"""`python -m bayesodds`."""

from bayesodds.edges.cli import app

app(prog_name="bayesodds")
