# The last stage is the image of newt's four services. Build it from the repository's root.

# The stack's files are built in, because a mounted file keeps the checkout's owner and mode, and because
# Compose replaces a container when its image changes but not when a mounted file does.
FROM python:3.13-slim-bookworm AS files
COPY deploy/compose /etc/newt
RUN chmod -R u=rwX,go=rX /etc/newt && chmod 755 /etc/newt/bin/newt

FROM envoyproxy/envoy:v1.40.2 AS envoy
COPY --from=files /etc/newt/ask.sh /etc/newt/envoy.sh /etc/newt/envoy.yaml /etc/newt/

FROM nats:2.15-alpine AS nats
COPY --from=files /etc/newt/nats.conf /etc/newt/start.sh /etc/newt/

FROM python:3.13-slim-bookworm AS build
RUN python -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/newt UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy UV_PYTHON_DOWNLOADS=never
WORKDIR /src
# The dependencies get a layer of their own, which a change to the code leaves alone.
COPY pyproject.toml uv.lock ./
RUN /opt/uv/bin/uv sync --frozen --no-dev --extra aws --extra azure --extra google --no-install-project
COPY . ./
RUN chmod -R go+rX . && /opt/uv/bin/uv sync --frozen --no-dev --extra aws --extra azure --extra google --no-editable

FROM python:3.13-slim-bookworm AS newt
# The base image ships no bytecode, and under a read-only root every start would compile it anew.
RUN python -m compileall -q -x '/(tests?|site-packages)/' \
    "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --no-create-home newt && \
    install -d -o newt /data /secrets/app /secrets/callers /secrets/cluster /secrets/database
COPY --from=build /opt/newt /opt/newt
COPY --from=files /etc/newt /etc/newt
ENV PATH=/etc/newt/bin:/opt/newt/bin:$PATH
USER 10001
WORKDIR /data
CMD ["newt", "serve"]
