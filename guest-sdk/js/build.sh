# Builds plugin.ts or plugin.js, or the file that the argument names, with the packages it imports.
. "$(dirname "$0")/../scripts/common.sh"

case $(node --version 2>/dev/null) in
"" | v?.* | v1?.* | v2[0-5].*)
    missing_package "Node.js 26 or later" node nodejs \
        "curl -fsSL https://deb.nodesource.com/setup_26.x | sudo bash - && sudo apt-get install nodejs"
    ;;
esac
for package in esbuild @bytecodealliance/componentize-js; do
    node --input-type=module -e 'import.meta.resolve(process.argv[1])' $package 2>/dev/null ||
        missing $package "npm install"
done

[ -f plugin.ts ] && default=plugin.ts || default=plugin.js
node "$sdk/js/build.js" "${1:-$default}" "$output"
