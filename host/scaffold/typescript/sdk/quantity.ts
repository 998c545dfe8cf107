// Exact resource quantities.

const MAX_MILLIS = (2n ** 63n - 1n) * 1000n;
const MAX_DIGITS = 35;
const BINARY = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const FORM = /^([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:([KMGTPE]i|[numkMGTPE]?)|[eE]([+-]?\d+))$/;

/** A quantity, or what `Quantity.of` makes one from. */
export type Amount = Quantity | string | number;

function divideUp(amount: bigint, divisor: bigint): bigint {
  return (amount + divisor - 1n) / divisor;
}

function count(value: number, least: number): bigint {
  if (Number.isInteger(value) && value >= least) return BigInt(value);
  throw new RangeError(`this takes a whole number of at least ${least}, and was given ${value}`);
}

/**
 * A Kubernetes resource amount, such as `500m` or `1.5Gi`.
 *
 * It holds whole thousandths, rounded up, as the API server stores it, and is never negative.
 */
export class Quantity {
  /** The amount in thousandths: millicores, or thousandths of a byte. */
  readonly millis: bigint;
  readonly #binary: boolean;

  private constructor(millis: bigint, binary: boolean) {
    this.millis = millis < 0n ? 0n : millis > MAX_MILLIS ? MAX_MILLIS : millis;
    this.#binary = binary;
  }

  /** Reads an amount as the API server does. Throws a RangeError if it is malformed. */
  static of(amount: Amount): Quantity {
    if (amount instanceof Quantity) return amount;
    const text = String(amount).trim();
    const [matched, sign, whole = "", decimals = "", unit = "", exponent = "0"] = FORM.exec(text) ?? [];
    if (matched === undefined || Number(exponent) < -(2 ** 15) || Number(exponent) >= 2 ** 15) {
      throw new RangeError(`\`${text}\` is not a quantity such as 2, 500m, 256Mi or 1G`);
    }
    const fraction = decimals.replace(/0+$/, "");
    const digits = whole.replace(/^0+/, "") + fraction;
    if (digits.length > MAX_DIGITS) throw new RangeError(`\`${text}\` has more than ${MAX_DIGITS} digits`);
    if (sign === "-" && digits) throw new RangeError(`\`${text}\` is negative`);
    const kibis = Math.max(0, BINARY.indexOf(unit));
    const tens = Number(exponent) + (kibis ? 0 : 3 * DECIMAL.indexOf(unit) - 9) + 3 - fraction.length;
    const power = (exponent: number) => 10n ** BigInt(Math.max(0, Math.min(99, exponent)));
    return new Quantity(divideUp(BigInt(digits) * 1024n ** BigInt(kibis) * power(tens), power(-tens)), kibis > 0);
  }

  #with(millis: bigint): Quantity {
    return new Quantity(millis, this.#binary);
  }

  isZero(): boolean {
    return this.millis === 0n;
  }

  /** -1 if this is the less, 0 if they are equal, and 1 if this is the greater. */
  compare(other: Amount): -1 | 0 | 1 {
    const { millis } = Quantity.of(other);
    return this.millis < millis ? -1 : this.millis > millis ? 1 : 0;
  }

  plus(other: Amount): Quantity {
    return this.isZero() ? Quantity.of(other) : this.#with(this.millis + Quantity.of(other).millis);
  }

  /** The difference, or zero if `other` is the greater. */
  minus(other: Amount): Quantity {
    return this.#with(this.millis - Quantity.of(other).millis);
  }

  times(times: number): Quantity {
    return this.#with(this.millis * count(times, 0));
  }

  /** One of so many parts, rounded up to a thousandth. */
  dividedBy(parts: number): Quantity {
    return this.#with(divideUp(this.millis, count(parts, 1)));
  }

  /** The amount with `percent` on top, rounded up to a thousandth. */
  plusPercent(percent: number): Quantity {
    return this.#with(divideUp(this.millis * (100n + count(percent, 0)), 100n));
  }

  /** Rounded up to a whole unit, as bytes should be. */
  ceil(): Quantity {
    return this.#with(divideUp(this.millis, 1000n) * 1000n);
  }

  /** Rounded up to a multiple of `step`, in units like its. A step of zero changes nothing. */
  roundUpTo(step: Amount): Quantity {
    const size = Quantity.of(step);
    return size.isZero() ? this : size.#with(divideUp(this.millis, size.millis) * size.millis);
  }

  /** The form that the API server stores. */
  toString(): string {
    if (this.millis % 1000n) return `${this.millis}m`;
    let [amount, unit] = [this.millis / 1000n, 0];
    const [step, units] = this.#binary && amount >= 1024n ? [1024n, BINARY] : [1000n, DECIMAL.slice(3)];
    for (; amount && unit < units.length - 1 && amount % step === 0n; unit++) amount /= step;
    return `${amount}${units[unit]}`;
  }

  toJSON(): string {
    return this.toString();
  }

  /** Without this, `a < b` would compare the texts and `a + b` would join them. */
  [Symbol.toPrimitive](hint: string): string | bigint {
    if (hint === "default") throw new TypeError("use `plus` to add quantities, and a template to print one");
    return hint === "number" ? this.millis : this.toString();
  }
}
