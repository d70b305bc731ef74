package llamacpp

import (
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
)

// The GGUF type codes of metadata values, and the format's default alignment of tensor data.
const (
	ggufUint32  = 4
	ggufInt32   = 5
	ggufFloat32 = 6
	ggufBool    = 7
	ggufString  = 8
	ggufArray   = 9

	ggufAlignment = 32
)

// A tensor is a float32 matrix in row-major order. A vector is a matrix of one row.
type tensor struct {
	columnCount int
	values      []float32
}

func newTensor(rowCount, columnCount int) tensor {
	return tensor{columnCount, make([]float32, rowCount*columnCount)}
}

func (m tensor) set(row, column int, value float32) { m.values[row*m.columnCount+column] = value }

// A ggufEncoder accumulates a file in GGUF version 3.
type ggufEncoder struct{ data []byte }

func (e *ggufEncoder) write(values ...any) {
	for _, value := range values {
		if text, isString := value.(string); isString {
			e.write(uint64(len(text)), []byte(text))
			continue
		}
		data, err := binary.Append(e.data, binary.LittleEndian, value)
		if err != nil {
			panic(err)
		}
		e.data = data
	}
}

func (e *ggufEncoder) writeMetadataValue(value any) {
	switch value := value.(type) {
	case int:
		e.write(uint32(ggufUint32), uint32(value))
	case float64:
		e.write(uint32(ggufFloat32), float32(value))
	case bool:
		e.write(uint32(ggufBool), value)
	case string:
		e.write(uint32(ggufString), value)
	case []int32:
		e.write(uint32(ggufArray), uint32(ggufInt32), uint64(len(value)), value)
	case []string:
		e.write(uint32(ggufArray), uint32(ggufString), uint64(len(value)))
		for _, element := range value {
			e.write(element)
		}
	default:
		panic(fmt.Sprintf("no GGUF type for %T", value))
	}
}

func (e *ggufEncoder) pad() {
	for len(e.data)%ggufAlignment != 0 {
		e.data = append(e.data, 0)
	}
}

func writeGGUF(t *testing.T, path string, metadata map[string]any, tensors map[string]tensor) {
	t.Helper()
	var header, payload ggufEncoder
	header.write([]byte("GGUF"), uint32(3), uint64(len(tensors)), uint64(len(metadata)))
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		header.write(key)
		header.writeMetadataValue(metadata[key])
	}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		const dimensionCount, typeFloat32 = uint32(2), uint32(0)
		m := tensors[name]
		header.write(name, dimensionCount, uint64(m.columnCount), uint64(len(m.values)/m.columnCount), typeFloat32, uint64(len(payload.data)))
		payload.write(m.values)
		payload.pad()
	}
	header.pad()
	if err := os.WriteFile(path, slices.Concat(header.data, payload.data), 0o600); err != nil {
		t.Fatal(err)
	}
}
