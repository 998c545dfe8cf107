// Checks the project's types, bundles it, and writes the component to the file that is named.
// `podloom plugin build` runs it in the project's folder.

import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire, SourceMap } from "node:module";
import { componentize } from "componentize-qjs";
import { build } from "esbuild";
import ts from "typescript";
import { repeatableRuntime } from "./runtime.mjs";

/** @type {{name: string, main: string, version?: string, description?: string}} */
const { name, main, version = "", description = "" } = JSON.parse(readFileSync("package.json", "utf8"));

// The project's world picks one of the two exports.
const entry = `
  import diagnostics from "podloom:plugin/diagnostics@1.2.0";
  import { component } from "./sdk/component.ts";
  import plugin from ${JSON.stringify(`./${main}`)};
  const identity = ${JSON.stringify({ name, version, summary: description })};
  export const podPlugin = component(plugin, identity, diagnostics), nodePlugin = podPlugin;
`;

/**
 * The place in the author's sources of each line of the bundle that comes from there.
 * @param {string} code
 * @param {string} map
 * @returns {Record<string, [string, number]>}
 */
function places(code, map) {
  const sourceMap = new SourceMap(JSON.parse(map));
  const found = code.split("\n").flatMap((text, line) => {
    const origin = sourceMap.findEntry(line, text.search(/\S|$/));
    const isOwn = "generatedLine" in origin && origin.generatedLine === line && !/^(sdk\/|<)/.test(origin.originalSource);
    return isOwn ? [[line + 1, [origin.originalSource, origin.originalLine + 1]]] : [];
  });
  return Object.fromEntries(found);
}

/**
 * Makes the author's loops tell podloom where they are, once in 1024 turns. No line moves.
 * @param {string} code
 * @param {Record<string, unknown>} own
 */
function withMarkedLoops(code, own) {
  const file = ts.createSourceFile("bundle.js", code, ts.ScriptTarget.Latest);
  /** @type {{at: number, text: string}[]} */
  const insertions = [];
  /** @type {(node: ts.Node) => void} */
  const visit = (node) => {
    const line = ts.isIterationStatement(node, false) && file.getLineAndCharacterOfPosition(node.getStart(file)).line + 1;
    if (line && line in own) {
      const text = `{ ++podloomTurns & 1023 || globalThis.podloomMark?.(${line}); `;
      insertions.push({ at: node.statement.getStart(file), text }, { at: node.statement.end, text: " }" });
    }
    ts.forEachChild(node, visit);
  };
  visit(file);
  insertions.sort((one, other) => other.at - one.at);
  return insertions.reduce((text, one) => text.slice(0, one.at) + one.text + text.slice(one.at), code);
}

const tsc = createRequire(import.meta.url).resolve("typescript/lib/tsc.js");
if (spawnSync(process.execPath, [tsc], { stdio: "inherit" }).status !== 0) process.exit(1);

// esbuild prints its own errors.
const { outputFiles } = await build({
  stdin: { contents: entry, resolveDir: "." },
  bundle: true,
  format: "esm",
  target: "es2023",
  external: ["podloom:*"],
  sourcemap: "external",
  outfile: "bundle.js",
  write: false,
}).catch(() => process.exit(1));

const [map = "", code = ""] = [".map", ".js"].map((ending) => outputFiles.find((file) => file.path.endsWith(ending))?.text);
const own = places(code, map);
const jsSource = `let podloomTurns = 0; ${withMarkedLoops(code, own)}\nglobalThis.podloomPlaces = ${JSON.stringify(own)};\n`;
const runtimeBytes = repeatableRuntime();
if (!runtimeBytes) console.error("warning: with this version of componentize-qjs, the build does not repeat");
const runtime = runtimeBytes ? { runtimeBytes } : { sync: true, optSize: true };
try {
  const { component } = await componentize({ witPath: "sdk/wit", jsSource, ...runtime });
  writeFileSync(process.argv[2] ?? `${name}.wasm`, component);
} catch (error) {
  const message = (error instanceof Error ? error.message : String(error)).replace(/^: /, "").trim();
  console.error(message.replace(/[^\s(]+:(\d+):\d+/g, (place, line) => own[line]?.join(":") ?? place));
  process.exit(1);
}
