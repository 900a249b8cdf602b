# Builds the module plugin, or the one that the argument names, with the packages in .venv.
. "$(dirname "$0")/../scripts/common.sh"

if [ -d .venv ]; then
    VIRTUAL_ENV=$PWD/.venv
    PATH=$VIRTUAL_ENV/bin:$PATH
    export VIRTUAL_ENV
fi
has componentize-py || missing_from_pypi componentize-py

entry=$(mktemp -d)
trap 'rm -rf "$entry"' EXIT
cat >"$entry/wasmill_entry.py" <<END
import ${1:-plugin}
from wasmill._export import Handler, prepare
prepare("${1:-plugin}")
END
componentize-py --quiet --wit-path "$sdk/wit" --world stage componentize wasmill_entry \
    --python-path . --python-path "$sdk/python" --python-path "$entry" --output "$output"
