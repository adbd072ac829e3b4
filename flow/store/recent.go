package store

import (
	"context"
	"iter"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

var anyForWildcards = strings.NewReplacer("*", "?", "[", "?")

// Recent lists the files of that name that a source has taken since a time, newest first.
func (s *Store) Recent(ctx context.Context, source flow.Address, name string, since time.Time) iter.Seq2[flow.Taken, error] {
	filter := Filter{ConnectorID: source, Name: anyForWildcards.Replace(searchable(name)), Since: since}
	var before string
	return paged(func() (page []flow.Taken, err error) {
		for len(page) == 0 {
			jobs, err := s.Jobs(ctx, filter, before, 50)
			if err != nil || len(jobs) == 0 {
				return nil, err
			}
			for _, job := range jobs {
				before = job.ID
				file, err := s.Original(ctx, job.ID)
				if err != nil {
					return nil, err
				}
				if (name == "" || file.Name == name) && file.Payload != nil && flow.At(job.Flow, job.Source) == s.Names().Address(source) {
					page = append(page, flow.Taken{
						Job: job.ID, Name: file.Name, Arrived: job.Received, Header: file.Header, Size: file.Payload.Bytes, SHA256: file.Payload.Sum,
					})
				}
			}
		}
		return page, nil
	})
}
