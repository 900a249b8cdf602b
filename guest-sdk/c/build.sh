# Builds the .c files in this folder with Zig's C compiler. Arguments go to the compiler.
. "$(dirname "$0")/../scripts/common.sh"

if [ -x .venv/bin/python-zig ]; then
    zig=.venv/bin/python-zig
elif has zig; then
    zig=zig
else
    missing_from_pypi "Zig, whose C compiler targets WebAssembly,"
fi

$zig cc -std=gnu23 -target wasm32-wasi -mexec-model=reactor -mbulk-memory -O2 -UNDEBUG -g0 \
    -Wall -Wextra -Wl,-z,stack-size=262144 -I "$sdk/c" ./*.c "$sdk"/c/*.c -o "$output" "$@"
