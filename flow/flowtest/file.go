package flowtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/waybill-flow/waybill/flow"
)

// A File is content that a connector handed to the engine, read to its end.
type File struct {
	Name   string
	Header flow.Header
	Data   []byte
}

// Read takes a file in as the engine does.
func Read(f flow.File) (File, error) {
	file := File{Name: f.Name, Header: maps.Clone(f.Header)}
	var err error
	switch {
	case (f.Body == nil) == (f.Payload == nil):
		err = errors.New("exactly one of Body and Payload must be set")
	case f.Body != nil:
		file.Data, err = io.ReadAll(f.Body)
	default:
		file.Data, err = flow.ReadAll(f.Payload)
	}
	if err != nil {
		return File{}, fmt.Errorf("reading the file: %w", err)
	}
	return file, nil
}

// An Output is one result of a processor.
type Output struct {
	File
	To            []flow.Link
	Item          *flow.Item
	SkipUnchanged bool
	Failure       *flow.Failure
}

// Outputs collects what a processor emits.
type Outputs []Output

// Emit is a flow.Emit. An output that only reports a failure may lack content.
func (outputs *Outputs) Emit(o flow.Output) error {
	if o.Failure != nil && o.Body == nil && o.Payload == nil {
		o.Payload = Bytes(nil)
	}
	file, err := Read(o.File)
	if err == nil {
		*outputs = append(*outputs, Output{file, o.To, o.Item, o.SkipUnchanged, o.Failure})
	}
	return err
}

// Process makes one attempt at m. As in the engine, a failed one has no outputs.
func Process(ctx context.Context, p flow.Processor, m flow.Message) (Outputs, error) {
	var outputs Outputs
	if err := p.Process(ctx, m, outputs.Emit); err != nil {
		return nil, err
	}
	return outputs, nil
}
