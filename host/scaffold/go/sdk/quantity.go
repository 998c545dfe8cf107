package podloom

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A Quantity is a Kubernetes resource amount, such as 500m or 1.5Gi. Its zero value is zero.
//
// It holds whole thousandths, rounded up, as the API server stores it, and is never negative.
// Compare quantities with [Quantity.Cmp], since == tells 1Ki from 1024.
type Quantity struct {
	millis uint128
	// It prints in Ki, Mi and so on where it can.
	binary bool
}

const maxDigits = 35

var (
	// The API server clamps to this.
	maxMillis    = uint128{low: math.MaxInt64}.times(1000)
	binaryUnits  = []string{"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"}
	decimalUnits = []string{"n", "u", "m", "", "k", "M", "G", "T", "P", "E"}
)

// scale gives the powers of 1024 and of ten that a suffix stands for.
func scale(suffix string) (kibis, tens int, ok bool) {
	if index := slices.Index(binaryUnits, suffix); index >= 0 {
		return index, 0, true
	}
	if index := slices.Index(decimalUnits, suffix); index >= 0 {
		return 0, 3*index - 9, true
	}
	exponent, err := strconv.ParseInt(suffix[1:], 10, 16)
	return 0, int(exponent), err == nil && (suffix[0] == 'e' || suffix[0] == 'E')
}

// scaled is digits × 1024^kibis × 10^tens, rounded up.
func scaled(digits []byte, kibis, tens int) (millis uint128) {
	for range kibis {
		digits = append([]byte("0000"), digits...)
		for index, carry := len(digits)-1, 0; index >= 0; index-- {
			carry += int(digits[index]-'0') * 1024
			digits[index], carry = '0'+byte(carry%10), carry/10
		}
	}
	whole := max(0, len(digits)+min(tens, 0))
	for _, digit := range digits[:whole] {
		millis = millis.times(10).plus(uint128{low: uint64(digit - '0')})
	}
	for range min(tens, maxDigits) {
		millis = millis.times(10)
	}
	if strings.Trim(string(digits[whole:]), "0") != "" {
		millis = millis.plus(uint128{low: 1})
	}
	return millis
}

// ParseQuantity reads an amount as the API server does.
func ParseQuantity(text string) (Quantity, error) {
	unsigned, isNegative := strings.CutPrefix(text, "-")
	if !isNegative {
		unsigned = strings.TrimPrefix(text, "+")
	}
	suffix := strings.TrimLeft(unsigned, "0123456789.")
	whole, fraction, _ := strings.Cut(unsigned[:len(unsigned)-len(suffix)], ".")
	kibis, tens, ok := scale(suffix)
	if !ok || whole+fraction == "" || strings.Contains(fraction, ".") {
		return Quantity{}, fmt.Errorf("`%s` is not a quantity such as 2, 500m, 256Mi or 1G", text)
	}
	fraction = strings.TrimRight(fraction, "0")
	digits := strings.TrimLeft(whole, "0") + fraction
	if len(digits) > maxDigits {
		return Quantity{}, fmt.Errorf("`%s` has more than %d digits", text, maxDigits)
	}
	if isNegative && digits != "" {
		return Quantity{}, fmt.Errorf("`%s` is negative", text)
	}
	return Quantity{binary: kibis > 0}.with(scaled([]byte(digits), kibis, tens+3-len(fraction))), nil
}

// MustParseQuantity is for an amount that is written in the source. It panics if that is malformed.
func MustParseQuantity(text string) Quantity {
	quantity, err := ParseQuantity(text)
	if err != nil {
		panic(err)
	}
	return quantity
}

func (q Quantity) with(millis uint128) Quantity {
	if maxMillis.less(millis) {
		millis = maxMillis
	}
	return Quantity{millis, q.binary}
}

// Millis is the amount in thousandths, or the largest int64 for an amount past about 9P.
func (q Quantity) Millis() int64 {
	if (uint128{low: math.MaxInt64}).less(q.millis) {
		return math.MaxInt64
	}
	return int64(q.millis.low)
}

// IsZero reports whether the amount is zero.
func (q Quantity) IsZero() bool {
	return q.millis == uint128{}
}

// Cmp returns -1 if q is less than other, 0 if they are equal, and 1 if q is greater.
func (q Quantity) Cmp(other Quantity) int {
	switch {
	case q.millis.less(other.millis):
		return -1
	case other.millis.less(q.millis):
		return 1
	}
	return 0
}

// Add returns the sum.
func (q Quantity) Add(other Quantity) Quantity {
	if q.IsZero() {
		return other
	}
	return q.with(q.millis.plus(other.millis))
}

// Sub returns the difference, or zero if other is the greater.
func (q Quantity) Sub(other Quantity) Quantity {
	if q.millis.less(other.millis) {
		return q.with(uint128{})
	}
	return q.with(q.millis.minus(other.millis))
}

// Mul returns the amount so many times over.
func (q Quantity) Mul(times uint64) Quantity {
	return q.with(q.millis.times(times))
}

// Div returns one of so many parts, rounded up to a thousandth. It panics if parts is zero.
func (q Quantity) Div(parts uint64) Quantity {
	return q.with(q.millis.divideUp(parts))
}

// PlusPercent returns the amount with percent on top, rounded up to a thousandth.
func (q Quantity) PlusPercent(percent uint32) Quantity {
	return q.with(q.millis.times(100 + uint64(percent)).divideUp(100))
}

// Ceil rounds up to a whole unit, as bytes should be.
func (q Quantity) Ceil() Quantity {
	return q.with(q.millis.divideUp(1000).times(1000))
}

// RoundUpTo rounds up to a multiple of step, in units like step's. A step of zero changes nothing.
func (q Quantity) RoundUpTo(step Quantity) Quantity {
	if step.IsZero() {
		return q
	}
	past := q.millis.plus(step.millis).minus(uint128{low: 1})
	return step.with(past.minus(past.modulo(step.millis)))
}

// String gives the form that the API server stores.
func (q Quantity) String() string {
	if q.IsZero() {
		return "0"
	}
	whole, thousandths := q.millis.divide(1000)
	switch {
	case thousandths != 0 && whole.low == 0:
		return fmt.Sprintf("%dm", thousandths)
	case thousandths != 0:
		return fmt.Sprintf("%d%03dm", whole.low, thousandths)
	}
	amount, step, units := whole.low, uint64(1000), decimalUnits[3:]
	if q.binary && amount >= 1024 {
		step, units = 1024, binaryUnits
	}
	for len(units) > 1 && amount%step == 0 {
		amount, units = amount/step, units[1:]
	}
	return strconv.FormatUint(amount, 10) + units[0]
}

// MarshalText implements encoding.TextMarshaler.
func (q Quantity) MarshalText() ([]byte, error) {
	return []byte(q.String()), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (q *Quantity) UnmarshalText(text []byte) (err error) {
	*q, err = ParseQuantity(strings.TrimSpace(string(text)))
	return err
}
