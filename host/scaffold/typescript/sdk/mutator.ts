// What a plugin declares.

import type { Handle } from "./api.ts";
import type { Fields, Values } from "./settings.ts";

export interface Mutator<Settings extends Fields> {
  /** Every grant that the plugin's edits need. Each edit method names its own. */
  grants: string[];
  /** Gives both the types of the settings and the schema that podloom holds a policy to. */
  settings?: Settings;
  /** Checks the settings when a policy loads, beyond what their types say. */
  validate?(settings: Values<Settings>): undefined;
  /** Makes the edits. A second run on the result should change nothing. */
  mutate(handle: Handle, settings: Values<Settings>): undefined;
}

/** Declares the plugin. Its name, version and summary are those in package.json. */
export function mutator<Settings extends Fields = Record<never, never>>(plugin: Mutator<Settings>): Mutator<Settings> {
  return plugin;
}
