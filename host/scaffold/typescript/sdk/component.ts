// The component's exports. All but their methods runs once, while the component is built.

import { Handle } from "./api.ts";
import { items, text } from "./checks.ts";
import { printTo } from "./console.ts";
import type { Mutator } from "./mutator.ts";
import { framesOf, markTo } from "./places.ts";
import { Denied, Failed, InvalidSetting } from "./refusals.ts";
import { type Fields, setting } from "./settings.ts";

interface Diagnostics {
  print(text: string): void;
  at(file: string, line: number): void;
}

interface Identity {
  name: string;
  version: string;
  summary: string;
}

/** An Error whose stack has only the author's frames, at their places in the sources. */
function traced(thrown: unknown): Error {
  const error = new Error(String(thrown));
  const stack = thrown instanceof Error ? (thrown.stack ?? "") : "";
  error.stack = framesOf(stack)
    .map(({ name, file, line }) => `    at ${name} (${file}:${line})`)
    .join("\n");
  return error;
}

/** Nothing would wait for a promise, so the plugin's work would be dropped unseen. */
function refusePromise(result: unknown, name: string): void {
  if (result instanceof Promise) throw new TypeError(`\`${name}\` must not be async`);
}

export function component(plugin: Mutator<Fields>, identity: Identity, diagnostics: Diagnostics) {
  if (typeof plugin?.mutate !== "function") throw new TypeError("the default export must be `mutator({ ... })`");
  const settings = setting.object(plugin.settings ?? {});
  const description = {
    ...identity,
    grants: items(plugin.grants, "grants").map((grant) => text(grant, "grants")),
    settingsSchema: JSON.stringify({ ...settings.schema, "x-podloom-binding": true }),
  };
  return {
    describe: () => description,

    validate(config: string): void {
      printTo(diagnostics.print);
      markTo(diagnostics.at);
      try {
        refusePromise(plugin.validate?.(settings.read(JSON.parse(config), "")), "validate");
      } catch (error) {
        throw error instanceof InvalidSetting ? { key: String(error.key), message: error.message } : traced(error);
      }
    },

    mutate(handle: unknown, config: string) {
      printTo(diagnostics.print);
      markTo(diagnostics.at);
      try {
        refusePromise(plugin.mutate(new Handle(handle), settings.read(JSON.parse(config), "")), "mutate");
        return { tag: "done" };
      } catch (error) {
        if (error instanceof Denied) return { tag: "denied", val: error.message };
        if (error instanceof Failed) return { tag: "failed", val: error.message };
        throw traced(error);
      }
    },
  };
}
