// @ts-check
// Bundles a plugin with the packages that it imports, and makes a component of the bundle.

import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { SourceMap } from "node:module";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import process from "node:process";
import { fileURLToPath } from "node:url";

import { componentize } from "@bytecodealliance/componentize-js";
import * as esbuild from "esbuild";

/** @param {string} path */
const inSdk = (path) => fileURLToPath(new URL(path, import.meta.url));

/** @param {string} entry */
async function bundle(entry) {
  const { outputFiles, metafile } = await esbuild.build({
    stdin: {
      contents: `
        import stage from ${JSON.stringify(resolve(entry))};
        import { exported } from ${JSON.stringify(inSdk("src/export.ts"))};
        export const handler = exported(stage);`,
      resolveDir: ".",
    },
    alias: { wasmill: inSdk("src/index.ts") },
    external: ["wasmill:plugin/*"],
    bundle: true,
    format: "esm",
    // The engine has the web's APIs, and none of Node's.
    platform: "browser",
    target: "es2022",
    define: { "process.env.NODE_ENV": '"production"' },
    outfile: "bundle.js",
    sourcemap: "external",
    metafile: true,
    write: false,
  });
  const [map = "", code = ""] = outputFiles.map((file) => file.text);
  const imports = metafile.outputs["bundle.js"]?.imports.map(({ path }) => path);
  return { code: code + sourceLines(code, map), imports: new Set(imports) };
}

/**
 * The function with which a stack trace finds the file and line of each line of the bundle.
 * @param {string} code
 * @param {string} map
 */
function sourceLines(code, map) {
  const payload = JSON.parse(map);
  const sourceMap = new SourceMap(payload);
  const lines = code.split("\n").map((text, line) => {
    const found = sourceMap.findEntry(line, text.length);
    return "originalSource" in found && found.generatedLine === line
      ? `${payload.sources.indexOf(found.originalSource)}:${found.originalLine + 1}`
      : "";
  });
  const table = JSON.stringify({ files: payload.sources, lines: lines.join() });
  return `\nfunction wasmillSourceLines() { return ${table}; }\n`;
}

/**
 * A world with only the interfaces in use: the host looks up no state for a plugin that has none.
 * @param {Set<string>} imports
 */
async function world(imports) {
  const used = [...imports].flatMap((path) => /^wasmill:plugin\/(\w+)@/.exec(path)?.[1] ?? []);
  const wit = await readFile(inSdk("../wit/plugin.wit"), "utf8");
  return `${wit}\nworld used { ${used.map((name) => `import ${name};`).join(" ")} export handler; }`;
}

const [entry = "plugin.ts", output = "plugin.wasm"] = process.argv.slice(2);
const scratch = await mkdtemp(join(tmpdir(), "wasmill-"));
try {
  const { code, imports } = await bundle(entry);
  const sourcePath = join(scratch, "bundle.js");
  await writeFile(sourcePath, code);
  const { component } = await componentize({
    sourcePath,
    // @ts-expect-error ComponentizeJS takes this option, and its types lack it.
    witWorld: await world(imports),
    worldName: "used",
    disableFeatures: ["fetch-event"],
  });
  await writeFile(output, component);
} catch (error) {
  // esbuild has printed its own errors.
  if (!(error instanceof Error && "errors" in error)) {
    console.error(String(error));
  }
  process.exitCode = 1;
} finally {
  await rm(scratch, { recursive: true });
}
