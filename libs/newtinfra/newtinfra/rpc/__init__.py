"""The services call each other over gRPC with this package. `methods` lists the calls."""

import os

# gRPC reads these once, as it is imported. The first turns off its fork handlers: newt forks only to run
# another program, and they would delay that and write to stderr. The second keeps gRPC's messages about each
# connection out of newt's log.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
