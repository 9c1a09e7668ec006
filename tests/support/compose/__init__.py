"""compose.yaml, running: on a Docker engine (`engine`), or as processes on loopback (`processes`).

Both give a stack with `url`, `grpc`, `replicas(service)` and `run_once(service, *command)`.
A replica has `run`, `log`, `kill`, `restart`, `pause` and `unpause`.
"""
