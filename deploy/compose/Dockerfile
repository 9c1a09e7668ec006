# One image for every service. Build it from the repository's root.

FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/newt UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy UV_PYTHON_DOWNLOADS=never
WORKDIR /src
# The dependencies get a layer of their own, which a change to the code leaves alone.
COPY pyproject.toml uv.lock ./
RUN /opt/uv/bin/uv sync --frozen --no-dev --no-install-project
COPY . ./
RUN /opt/uv/bin/uv sync --frozen --no-dev --no-editable

FROM python:3.11-slim-bookworm
# The base image ships no bytecode, and under a read-only root every health check would compile it anew.
RUN python -m compileall -q -x '/(tests?|site-packages)/' \
    "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --no-create-home newt && \
    install -d -o newt /data /secrets/app /secrets/callers /secrets/cluster /secrets/database
COPY --from=build /opt/newt /opt/newt
ENV PATH=/opt/newt/bin:$PATH
USER 10001
WORKDIR /data
CMD ["newt", "serve"]
