package podloom

import "math/bits"

// A uint128 holds the largest amount in thousandths, which takes 73 bits. math/big would make every
// plugin a tenth larger.
type uint128 struct {
	high, low uint64
}

func (a uint128) less(b uint128) bool {
	return a.high < b.high || a.high == b.high && a.low < b.low
}

func (a uint128) plus(b uint128) uint128 {
	low, carry := bits.Add64(a.low, b.low, 0)
	return uint128{a.high + b.high + carry, low}
}

func (a uint128) minus(b uint128) uint128 {
	low, borrow := bits.Sub64(a.low, b.low, 0)
	return uint128{a.high - b.high - borrow, low}
}

// times stops at a value that is past every amount, and that can still be added to.
func (a uint128) times(factor uint64) uint128 {
	carry, low := bits.Mul64(a.low, factor)
	over, high := bits.Mul64(a.high, factor)
	if over != 0 || high|carry >= 1<<60 {
		return uint128{high: 1 << 60}
	}
	return uint128{high + carry, low}
}

func (a uint128) divide(divisor uint64) (quotient uint128, rest uint64) {
	low, rest := bits.Div64(a.high%divisor, a.low, divisor)
	return uint128{a.high / divisor, low}, rest
}

func (a uint128) divideUp(divisor uint64) uint128 {
	quotient, rest := a.divide(divisor)
	return quotient.plus(uint128{low: min(rest, 1)})
}

func (a uint128) modulo(divisor uint128) uint128 {
	if a.less(divisor) {
		return a
	}
	if a = a.modulo(divisor.plus(divisor)); a.less(divisor) {
		return a
	}
	return a.minus(divisor)
}
