package podloom

// Go's values in the memory layout of the component model's canonical ABI. A struct is a record, a
// pointer an option, a slice a list, a map a list of pairs, and a Quantity a string.

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"unicode/utf8"
	"unsafe"
)

var quantityType = reflect.TypeFor[Quantity]()

// The memory of what crosses to podloom and back in one call. It is all copied, so no value that the
// author holds points into it.
var (
	firstChunk [16 << 10]byte
	chunks     = [][]byte{firstChunk[:]}
	unused     = firstChunk[:]
)

func allocate(size, align uint32) uint32 {
	if uint32(len(unused)) < size+align {
		unused = make([]byte, max(size+align, uint32(len(firstChunk))))
		chunks = append(chunks, unused)
	}
	start := uint32(uintptr(unsafe.Pointer(&unused[0])))
	address := alignUp(start, align)
	unused = unused[address-start+size:]
	return address
}

func freeAll() {
	clear(chunks[1:])
	chunks, unused = chunks[:1], firstChunk[:]
}

func memory(address, size uint32) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), size)
}

func alignUp(offset, align uint32) uint32 {
	return (offset + align - 1) &^ (align - 1)
}

// isSequence reports whether a value is passed as an address and a length.
func isSequence(of reflect.Type) bool {
	kind := of.Kind()
	return of == quantityType || kind == reflect.String || kind == reflect.Slice || kind == reflect.Map
}

func layout(of reflect.Type) (size, align uint32) {
	switch {
	case isSequence(of):
		return 8, 4
	case of.Kind() == reflect.Pointer:
		size, align = layout(of.Elem())
		return align + size, align
	case of.Kind() == reflect.Struct:
		zero := reflect.Zero(of)
		for index := range zero.NumField() {
			fieldSize, fieldAlign := layout(zero.Field(index).Type())
			size, align = alignUp(size, fieldAlign)+fieldSize, max(align, fieldAlign)
		}
		return alignUp(size, align), align
	}
	return uint32(of.Size()), uint32(of.Size())
}

// next returns the address of a value that follows others, and moves end past it.
func next(end *uint32, of reflect.Type) uint32 {
	size, align := layout(of)
	address := alignUp(*end, align)
	*end = address + size
	return address
}

// lowerSequence copies the items out, and returns their address and their number.
func lowerSequence(value reflect.Value) (address, length uint32) {
	if value.Type() == quantityType {
		value = reflect.ValueOf(value.Interface().(Quantity).String())
	}
	length = uint32(value.Len())
	switch value.Kind() {
	case reflect.String:
		if !utf8.ValidString(value.String()) {
			panic(fmt.Sprintf("podloom takes only UTF-8, and was given %q", value.String()))
		}
		address = allocate(length, 1)
		copy(memory(address, length), value.String())
	case reflect.Map:
		keys := make([]string, 0, length)
		for each := value.MapRange(); each.Next(); {
			keys = append(keys, each.Key().String())
		}
		slices.Sort(keys)
		address = allocate(16*length, 4)
		for index, key := range keys {
			store(address+16*uint32(index), reflect.ValueOf(key))
			store(address+16*uint32(index)+8, value.MapIndex(reflect.ValueOf(key)))
		}
	default:
		size, align := layout(value.Type().Elem())
		address = allocate(size*length, align)
		for index := range length {
			store(address+size*index, value.Index(int(index)))
		}
	}
	return address, length
}

func scalarBits(value reflect.Value) uint64 {
	switch {
	case value.CanInt():
		return uint64(value.Int())
	case value.CanUint():
		return value.Uint()
	case value.Bool():
		return 1
	}
	return 0
}

func setScalar(target reflect.Value, bits uint64) {
	switch {
	case target.CanInt():
		target.SetInt(int64(bits))
	case target.CanUint():
		target.SetUint(bits)
	default:
		target.SetBool(bits != 0)
	}
}

func storeBits(address, size uint32, bits uint64) {
	var bytes [8]byte
	binary.LittleEndian.PutUint64(bytes[:], bits)
	copy(memory(address, size), bytes[:])
}

func loadBits(address, size uint32) uint64 {
	var bytes [8]byte
	copy(bytes[:], memory(address, size))
	return binary.LittleEndian.Uint64(bytes[:])
}

func store(address uint32, value reflect.Value) {
	switch of := value.Type(); {
	case isSequence(of):
		items, length := lowerSequence(value)
		storeBits(address, 8, uint64(length)<<32|uint64(items))
	case of.Kind() == reflect.Pointer && value.IsNil():
		storeBits(address, 1, 0)
	case of.Kind() == reflect.Pointer:
		storeBits(address, 1, 1)
		address++
		store(next(&address, of.Elem()), value.Elem())
	case of.Kind() == reflect.Struct:
		for index := range value.NumField() {
			store(next(&address, value.Field(index).Type()), value.Field(index))
		}
	default:
		storeBits(address, uint32(of.Size()), scalarBits(value))
	}
}

// storeAll lays the values out as one record, and returns its address.
func storeAll(values ...any) uint32 {
	var size uint32
	for _, value := range values {
		next(&size, reflect.TypeOf(value))
	}
	address := allocate(size, 8)
	end := address
	for _, value := range values {
		store(next(&end, reflect.TypeOf(value)), reflect.ValueOf(value))
	}
	return address
}

// flatten appends a value as the parameters of a core function.
func flatten(flat []uint64, value reflect.Value) []uint64 {
	switch of := value.Type(); {
	case isSequence(of):
		address, length := lowerSequence(value)
		return append(flat, uint64(address), uint64(length))
	case of.Kind() == reflect.Pointer && value.IsNil():
		return flatten(append(flat, 0), reflect.Zero(of.Elem()))
	case of.Kind() == reflect.Pointer:
		return flatten(append(flat, 1), value.Elem())
	case of.Kind() == reflect.Struct:
		for index := range value.NumField() {
			flat = flatten(flat, value.Field(index))
		}
		return flat
	}
	return append(flat, scalarBits(value))
}

func loadSequence(address, length uint32, target reflect.Value) {
	switch of := target.Type(); {
	case of == quantityType:
		target.Set(reflect.ValueOf(MustParseQuantity(string(memory(address, length)))))
	case of.Kind() == reflect.String:
		target.SetString(string(memory(address, length)))
	case of.Kind() == reflect.Map:
		target.Set(reflect.MakeMapWithSize(of, int(length)))
		key, item := reflect.New(of.Key()).Elem(), reflect.New(of.Elem()).Elem()
		for index := range length {
			load(address+16*index, key)
			load(address+16*index+8, item)
			target.SetMapIndex(key, item)
		}
	case length > 0:
		size, _ := layout(of.Elem())
		target.Set(reflect.MakeSlice(of, int(length), int(length)))
		for index := range length {
			load(address+size*index, target.Index(int(index)))
		}
	}
}

func load(address uint32, target reflect.Value) {
	switch of := target.Type(); {
	case isSequence(of):
		loadSequence(uint32(loadBits(address, 4)), uint32(loadBits(address+4, 4)), target)
	case of.Kind() == reflect.Pointer:
		if loadBits(address, 1) != 0 {
			target.Set(reflect.New(of.Elem()))
			address++
			load(next(&address, of.Elem()), target.Elem())
		}
	case of.Kind() == reflect.Struct:
		for index := range target.NumField() {
			load(next(&address, target.Field(index).Type()), target.Field(index))
		}
	default:
		setScalar(target, loadBits(address, uint32(of.Size())))
	}
}
