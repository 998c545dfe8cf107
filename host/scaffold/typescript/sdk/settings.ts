// Settings, each with its type, its JSON Schema and its default.
//
// podloom holds a policy's settings to the schema, so this checks only what a schema cannot say.

import { Quantity } from "./quantity.ts";
import { InvalidSetting } from "./refusals.ts";

/** JSON Schema keywords, such as `{ minimum: 1 }`. */
type Rules = Record<string, unknown>;

export class Setting<T> {
  constructor(
    readonly schema: Rules,
    /** Fills in the defaults of JSON that fits the schema. `path` is for an error. */
    readonly read: (value: unknown, path: string) => T = (value) => value as T,
    readonly isRequired = true,
  ) {}

  /** A policy may leave it out, and it then has this value. */
  default(fallback: T): Setting<T> {
    const read = (value: unknown, path: string) => (value === undefined ? fallback : this.read(value, path));
    return new Setting({ ...this.schema, default: fallback }, read, false);
  }

  /** A policy may leave it out, and it is then undefined. */
  optional(): Setting<T | undefined> {
    return new Setting(this.schema, (value, path) => (value === undefined ? undefined : this.read(value, path)), false);
  }
}

export type Fields = Record<string, Setting<unknown>>;

/** The values of some settings, as `validate` and `mutate` get them. */
export type Values<Of extends Fields> = { [Key in keyof Of]: ReturnType<Of[Key]["read"]> };

function mapValues<From, To>(all: Record<string, From>, change: (item: From, key: string) => To): Record<string, To> {
  return Object.fromEntries(Object.entries(all).map(([key, item]) => [key, change(item, key)]));
}

function within(outer: string, key: string): string {
  return outer ? `${outer}.${key}` : key;
}

function readQuantity(value: unknown, path: string): Quantity {
  try {
    return Quantity.of(String(value));
  } catch (error) {
    throw error instanceof RangeError ? new InvalidSetting(path, error.message) : error;
  }
}

function scalar<T>(type: string) {
  return (description?: string, rules?: Rules) => new Setting<T>({ type, description, ...rules });
}

/** Each takes a description for `podloom plugin inspect`, and further JSON Schema keywords. */
export const setting = {
  string: scalar<string>("string"),
  boolean: scalar<boolean>("boolean"),
  integer: scalar<number>("integer"),
  number: scalar<number>("number"),

  /** A policy may write it as `1` or as `500m`. */
  quantity(description?: string): Setting<Quantity> {
    return new Setting({ type: ["string", "number"], description }, readQuantity);
  },

  choice<const Case extends string>(cases: readonly Case[], description?: string): Setting<Case> {
    return new Setting({ enum: cases, description });
  },

  list<T>(item: Setting<T>, description?: string, rules?: Rules): Setting<T[]> {
    const schema = { type: "array", items: item.schema, description, ...rules };
    return new Setting(schema, (all, path) => (all as unknown[]).map((one, index) => item.read(one, `${path}[${index}]`)));
  },

  map<T>(item: Setting<T>, description?: string, rules?: Rules): Setting<Record<string, T>> {
    const schema = { type: "object", additionalProperties: item.schema, description, ...rules };
    const read = (all: unknown, path: string) => mapValues(all as Rules, (one, key) => item.read(one, within(path, key)));
    return new Setting(schema, (all, path) => Object.setPrototypeOf(read(all, path), null));
  },

  object<Of extends Fields>(fields: Of, description?: string, rules?: Rules): Setting<Values<Of>> {
    const properties = mapValues(fields, (field) => field.schema);
    const required = Object.keys(fields).filter((key) => fields[key]?.isRequired);
    const schema = { type: "object", properties, required, additionalProperties: false, description, ...rules };
    const read = (given: unknown, path: string) =>
      mapValues(fields, (field, key) => field.read((given as Rules)[key], within(path, key)));
    return new Setting(schema, read as (given: unknown, path: string) => Values<Of>);
  },
};
