// QuickJS with no clock and no randomness, so that equal sources give equal components.
//
// A build starts QuickJS and saves its memory, which would hold the time and the seeds of its hash
// tables. componentize-qjs has no option against that, but takes a runtime of one's own. This one is
// its built-in runtime, with the imports that vary answered by constants, as podloom's sandbox would.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import "componentize-qjs";

/** @typedef {{id: number, body: Buffer}} Section */

const [CUSTOM, IMPORTS, FUNCTIONS, EXPORTS, CODE, LAST] = [0, 2, 3, 7, 10, 13];
const HEADER = Buffer.from("\0asm\x01\0\0\0");

/** `i64.const 0` */
const ZERO = [0x42, 0];
/** Stores 16 zero bytes at the address that is the first parameter. */
const ZEROS = [0, 8].flatMap((offset) => [0x20, 0, ...ZERO, 0x37, 3, offset]);

/** @type {Record<string, number[]>} The instructions that stand in for each import. */
const ANSWERS = {
  "wasi:clocks/monotonic-clock now": ZERO,
  "wasi:clocks/wall-clock now": ZEROS,
  "wasi:random/insecure-seed insecure-seed": ZEROS,
};

class Reader {
  at = 0;

  /** @param {Buffer} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  number() {
    for (let value = 0, weight = 1; ; weight *= 128) {
      const byte = this.bytes.readUInt8(this.at++);
      value += (byte % 128) * weight;
      if (byte < 128) return value;
    }
  }

  sized() {
    const length = this.number();
    this.at += length;
    return this.bytes.subarray(this.at - length, this.at);
  }
}

/** @type {(value: number) => number[]} */
const number = (value) => (value < 128 ? [value] : [(value % 128) + 128, ...number(Math.floor(value / 128))]);
/** @type {(...parts: (Buffer | number[])[]) => Buffer} */
const joined = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
/** @type {(bytes: Buffer) => Buffer} */
const sized = (bytes) => joined(number(bytes.length), bytes);

/**
 * The module with which these bytes begin, or nothing unless it ends with `target_features`, as a runtime does.
 * @param {Buffer} bytes
 * @returns {Section[]}
 */
function sectionsOf(bytes) {
  const reader = new Reader(bytes.subarray(HEADER.length));
  const sections = [];
  while (reader.at < reader.bytes.length) {
    const section = { id: reader.number(), body: reader.sized() };
    if (section.id > LAST || section.body.length === 0) break;
    sections.push(section);
    if (section.id === CUSTOM && section.body.indexOf("target_features") === 1) return sections;
  }
  return [];
}

/** The smallest of the runtimes in componentize-qjs's binary, which is the one without async. */
function builtIn() {
  const addon = Object.keys(createRequire(import.meta.url).cache).find((file) => /componentize-qjs.*\.node$/.test(file));
  const binary = addon ? readFileSync(addon) : Buffer.alloc(0);
  const found = [];
  for (let at = binary.indexOf(HEADER); at >= 0; at = binary.indexOf(HEADER, at + 1)) {
    if (binary.toString("latin1", at + 11, at + 19) === "dylink.0") found.push(sectionsOf(binary.subarray(at)));
  }
  /** @type {(sections: Section[]) => number} */
  const size = (sections) => sections.reduce((sum, { body }) => sum + body.length, 0);
  const runtimes = found.filter((sections) => sections.some(({ id, body }) => id === IMPORTS && body.includes("local:init/")));
  return runtimes.sort((one, other) => size(one) - size(other))[0];
}

/**
 * Adds entries to the list that a section is, and returns how many it had.
 * @param {Section[]} sections
 * @param {number} id
 * @param {Buffer[]} entries
 */
function append(sections, id, entries) {
  const section = sections.find((section) => section.id === id);
  if (!section) throw new Error(`the runtime has no section ${id}`);
  const reader = new Reader(section.body);
  const count = reader.number();
  section.body = joined(number(count + entries.length), section.body.subarray(reader.at), ...entries);
  return count;
}

/** Nothing if this version of componentize-qjs keeps its runtime in another way. */
export function repeatableRuntime() {
  const sections = builtIn();
  const imports = sections?.find(({ id }) => id === IMPORTS);
  if (!sections || !imports) return undefined;

  // Each import that varies is turned to a new export of the runtime itself, so no function is renumbered.
  const reader = new Reader(imports.body);
  const count = reader.number();
  /** @type {Buffer[]} */
  const entries = [];
  const added = [];
  let importedFunctions = 0;
  while (entries.length < count) {
    const start = reader.at;
    const name = `${String(reader.sized()).split("@")[0]} ${reader.sized()}`;
    const [kind, type] = [reader.number(), reader.number()];
    // A table has limits after its type, a memory's limits follow its flags, and a global may be mutable.
    const flags = kind === 1 ? reader.number() : kind === 2 ? type : 0;
    if (kind !== 0) reader.number();
    if (flags % 2 === 1) reader.number();
    if (kind === 0) importedFunctions++;
    const [answer, own] = [ANSWERS[name], sized(Buffer.from(`podloom_answer_${entries.length}`))];
    if (answer) added.push({ own, type, answer });
    entries.push(answer ? joined(sized(Buffer.from("env")), own, [0], number(type)) : imports.body.subarray(start, reader.at));
  }
  imports.body = joined(number(count), ...entries);
  const first = importedFunctions + append(sections, FUNCTIONS, added.map(({ type }) => joined(number(type))));
  append(sections, EXPORTS, added.map(({ own }, index) => joined(own, [0], number(first + index))));
  append(sections, CODE, added.map(({ answer }) => sized(joined([0], answer, [0x0b]))));
  return joined(HEADER, ...sections.map(({ id, body }) => joined([id], sized(body))));
}
