// The design that teams write by hand: hashed workers, a goroutine for each live session, and a
// watermark. It is at least once.
package main

import (
	"context"
	"log"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The records that may be read and not yet acknowledged.
const bufferRecords = 100_000

func main() {
	job := jobFromEnvironment()
	linger := 5 * time.Millisecond
	if job.isPaced {
		linger = 0
	}
	client, err := kgo.NewClient(
		kgo.SeedBrokers(strings.Split(os.Getenv("BROKERS"), ",")...),
		kgo.ConsumerGroup(job.output),
		kgo.ConsumeTopics(job.input),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.AutoCommitMarks(),
		kgo.AutoCommitInterval(100*time.Millisecond),
		kgo.DefaultProduceTopic(job.output),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(linger),
		kgo.MaxBufferedRecords(bufferRecords),
	)
	check(err)

	room := make(chan struct{}, bufferRecords)
	workers := newWorkers(4*runtime.NumCPU(), func(next *task) {
		output := kgo.KeySliceRecord(next.record.Key, job.run(next.record.Value))
		client.Produce(context.Background(), output, func(_ *kgo.Record, err error) {
			check(err)
			next.isDone.Store(true)
			<-room
		})
	})
	marks := &watermarks{unfinished: map[int32][]*task{}}
	go func() {
		for range time.Tick(50 * time.Millisecond) {
			client.MarkCommitRecords(marks.advance()...)
		}
	}()

	for {
		fetches := client.PollFetches(context.Background())
		check(fetches.Err())
		fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
			for _, next := range marks.track(fetched.Partition, fetched.Records) {
				room <- struct{}{}
				workers.push(next)
			}
		})
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
