"""The `lstmc` command: options and printing, thin over the API.

Commands import what they need when they run, so that --help does not wait for NumPy.
"""

try:
    from lstmc.cli.group import main
except KeyboardInterrupt:
    # Click answers Ctrl-C with these words and this status, but only once it is loaded.
    raise SystemExit("\nAborted!") from None

__all__ = ["main"]
