# Shared by scripts/demo and scripts/test. Needs only Python 3.11 or later.

say() { echo "==> $*" >&2; }

find_python() {
    for python in python3 python3.14 python3.13 python3.12 python3.11 python; do
        "$python" -c 'import sys; assert sys.version_info >= (3, 11); print(sys.executable)' 2>/dev/null && return
    done
    echo "newt needs Python 3.11 or later, and there is none on PATH." >&2
    return 1
}

# Arguments go to `uv sync`, which here adds packages and removes none.
install_dependencies() {
    PATH="$PATH:$PWD/.tools/bin"
    if ! uv --version >/dev/null 2>&1; then
        PATH="$PWD/.tools/bin:$PATH"
    fi
    if ! uv --version >/dev/null 2>&1; then
        python=$(find_python)
        say "Installing uv from PyPI into .tools/"
        PIP_ROOT_USER_ACTION=ignore "$python" scripts/install_uv.py .tools
        echo "*" >.tools/.ignore # for ruff, which reads .gitignore only in a git checkout
    fi
    say "Installing the locked dependencies into .venv/"
    UV_PROJECT_ENVIRONMENT=.venv uv sync --frozen --inexact --extra embedded "$@"
    PATH="$PWD/.venv/bin:$PATH"
}
