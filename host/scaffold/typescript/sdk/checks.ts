// Checks the arguments of a call to podloom. The runtime would abort on a wrong type.

import { Quantity } from "./quantity.ts";

export type Amount = string | Quantity;

/** Labels, annotations or resource amounts. */
export type Pairs = Record<string, string>;

/** A record as an argument. A text or a list that is left out is empty. */
export type Input<T> = T extends readonly (infer Item)[]
  ? readonly Input<Item>[]
  : T extends object
    ? { readonly [Key in keyof T]?: Input<T[Key]> }
    : T;

function wrong(name: string, wanted: string, value: unknown): never {
  const shown = typeof value === "object" || typeof value === "string";
  throw new TypeError(`\`${name}\` must be ${wanted}, and is ${shown ? JSON.stringify(value) : value}`);
}

export function text(value: unknown, name: string): string {
  return typeof value === "string" ? value : wrong(name, "a string", value);
}

export function amount(value: unknown, name: string): string {
  return value instanceof Quantity ? value.toString() : text(value, name);
}

export function flag(value: unknown, name: string): boolean {
  return typeof value === "boolean" ? value : wrong(name, "a boolean", value);
}

export function integer(value: unknown, bits: number, name: string): number {
  const fits = typeof value === "number" && Number.isInteger(value) && Math.abs(value) < 2 ** (bits - 1);
  return fits ? value : wrong(name, `a whole number of ${bits} bits`, value);
}

export function items<T>(value: readonly T[], name: string): readonly T[] {
  return Array.isArray(value) ? value : wrong(name, "an array", value);
}

export function record<T>(value: T, name: string, keys: string[]): T {
  const fits = typeof value === "object" && value !== null && Object.keys(value).every((key) => keys.includes(key));
  return fits ? value : wrong(name, `an object with only the keys ${keys.join(", ")}`, value);
}

export function choice(value: string, cases: string[], name: string): string {
  return cases.includes(value) ? value : wrong(name, `one of ${cases.join(", ")}`, value);
}

export function entries(value: Input<Pairs>, name: string): [string, string][] {
  return Object.entries(value).map(([key, item]) => [key, text(item, name)]);
}

/** With no prototype, so that a label named `constructor` is there only if the pod has it. */
export function pairs(all: [string, string][]): Pairs {
  return Object.setPrototypeOf(Object.fromEntries(all), null);
}
