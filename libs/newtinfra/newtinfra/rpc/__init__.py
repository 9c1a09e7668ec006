"""The services call each other over gRPC with this package. `methods` lists the calls."""

import os

# gRPC reads these once, as it is imported. newt forks only to run another program, which gRPC's fork
# handlers would delay and write to stderr about; and its notes on each connection are not newt's logs.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
