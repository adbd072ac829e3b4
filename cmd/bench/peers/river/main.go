// Command river is a durable HTTP relay on the River job queue: it answers 202 once the job is
// committed, and a worker posts the body on. It is tuned for throughput.
//
//	river LISTEN PARTNER-URL DATABASE-URL
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

const (
	workers     = 2000
	cooldown    = 5 * time.Millisecond
	connections = 32
)

type message struct {
	Body []byte `json:"body"`
}

func (message) Kind() string { return "message" }

type sender struct {
	river.WorkerDefaults[message]
	client *http.Client
	url    string
}

func (s *sender) Work(_ context.Context, job *river.Job[message]) error {
	answer, err := s.client.Post(s.url, "application/octet-stream", bytes.NewReader(job.Args.Body))
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode/100 != 2 {
		return fmt.Errorf("the partner answered %s", answer.Status)
	}
	return nil
}

func main() {
	log.Fatal(run(context.Background(), os.Args[1:]))
}

func run(ctx context.Context, args []string) error {
	if len(args) != 3 {
		return errors.New("usage: river LISTEN PARTNER-URL DATABASE-URL")
	}
	config, err := pgxpool.ParseConfig(args[2])
	if err != nil {
		return err
	}
	config.MaxConns = connections
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	driver := riverpgxv5.New(pool)
	migrator, err := rivermigrate.New(driver, nil)
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	all := river.NewWorkers()
	river.AddWorker(all, &sender{url: args[1], client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: workers}}})
	queue, err := river.NewClient(driver, &river.Config{
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: workers}},
		Workers:           all,
		FetchCooldown:     cooldown,
		FetchPollInterval: 10 * cooldown,
	})
	if err != nil {
		return err
	}
	if err := queue.Start(ctx); err != nil {
		return err
	}
	return http.ListenAndServe(args[0], http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err == nil {
			_, err = queue.Insert(r.Context(), message{Body: body}, nil)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.WriteHeader(http.StatusAccepted)
	}))
}
