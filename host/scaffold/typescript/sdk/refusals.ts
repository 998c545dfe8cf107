// The ways in which a plugin can refuse.

/** The workload may not run as it is. `onError: Skip` does not skip this. */
export class Denied extends Error {}

/** The plugin could not do its work. No edit counts, and the mutator's `onError` applies. */
export class Failed extends Error {}

/** Throw it in `validate`. `key` is a path in the settings, such as `taints[0]`. */
export class InvalidSetting extends Error {
  constructor(
    readonly key: string,
    message: string,
  ) {
    super(message);
  }
}
