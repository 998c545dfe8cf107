// Write podloom plugins in TypeScript. A plugin is the default export `mutator({ ... })`.

export type * from "./api.ts";
export type { Input, Pairs } from "./checks.ts";
export { type Mutator, mutator } from "./mutator.ts";
export { type Amount, Quantity } from "./quantity.ts";
export { Denied, Failed, InvalidSetting } from "./refusals.ts";
export { type Setting, setting, type Values } from "./settings.ts";
