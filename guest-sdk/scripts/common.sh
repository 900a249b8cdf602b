# What the build scripts share. Each runs in the project's folder, and writes the plugin to $output.
set -eu
sdk=$(dirname "$(dirname "$0")")
output=${WASMILL_OUTPUT:-plugin.wasm}

has() {
    command -v "$1" >/dev/null 2>&1
}

# missing WHAT COMMAND: ends the build with the command that installs WHAT.
missing() {
    printf 'error: %s is not installed\n  help: in %s, run: %s\n' "$1" "$PWD" "$2" >&2
    exit 1
}

# missing_package WHAT FORMULA CONDA_PACKAGE COMMAND: the same, with Homebrew or conda if it is in use.
missing_package() {
    if has brew; then
        missing "$1" "brew install $2"
    elif [ -n "${CONDA_PREFIX:-}" ] && has conda; then
        missing "$1" "conda install -c conda-forge $3"
    else
        missing "$1" "$4"
    fi
}

# missing_from_pypi WHAT: the same, for what requirements.txt lists.
missing_from_pypi() {
    python3 -c 'import ensurepip' 2>/dev/null ||
        missing_package "Python 3 with venv" python python "sudo apt-get install python3-venv"
    missing "$1" "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt"
}
