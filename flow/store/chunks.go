package store

import (
	"context"
	"iter"
)

// paged yields the elements of one page after another until a page is empty. No query stays open
// while the caller works.
func paged[T any](next func() ([]T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for {
			page, err := next()
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, element := range page {
				if !yield(element, nil) {
					return
				}
			}
			if len(page) == 0 {
				return
			}
		}
	}
}

// writeChunks calls do for each element, a chunk of them in each operation. stepsOf, unless it is
// nil, names the steps that do will ask for.
func writeChunks[T any](ctx context.Context, s *Store, list []T, stepsOf func(T) []string, do func(*batch, T)) error {
	for len(list) > 0 {
		chunk, done := list[:min(len(list), Chunk)], 0
		var steps []string
		for i := 0; stepsOf != nil && i < len(chunk); i++ {
			steps = append(steps, stepsOf(chunk[i])...)
		}
		err := s.write(ctx, func(b *batch) error {
			hasTime := b.share()
			for done = 0; done < len(chunk) && hasTime(); done++ {
				do(b, chunk[done])
			}
			return nil
		}, steps...)
		if err != nil {
			return err
		}
		list = list[done:]
	}
	return nil
}
