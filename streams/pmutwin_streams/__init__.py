"""Faust agents, Kafka clients, service loops and metrics."""

import sys

# As it is imported, Faust takes --loop, -L and --datadir on the program's command line for its own.
_arguments, sys.argv = sys.argv, sys.argv[:1]
try:
    import faust  # noqa: F401
finally:
    sys.argv = _arguments
