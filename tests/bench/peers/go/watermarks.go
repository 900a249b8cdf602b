package main

import (
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

type task struct {
	record *kgo.Record
	isDone atomic.Bool
}

// watermarks keep each partition's tasks from its first unfinished one on.
type watermarks struct {
	sync.Mutex
	unfinished map[int32][]*task
}

func (w *watermarks) track(partition int32, records []*kgo.Record) []*task {
	block, tasks := make([]task, len(records)), make([]*task, len(records))
	for index, record := range records {
		block[index].record = record
		tasks[index] = &block[index]
	}
	w.Lock()
	defer w.Unlock()
	w.unfinished[partition] = append(w.unfinished[partition], tasks...)
	return tasks
}

// advance returns the last record below each watermark that has moved.
func (w *watermarks) advance() (passed []*kgo.Record) {
	w.Lock()
	defer w.Unlock()
	for partition, tasks := range w.unfinished {
		done := 0
		for done < len(tasks) && tasks[done].isDone.Load() {
			done++
		}
		if done > 0 {
			passed = append(passed, tasks[done-1].record)
			clear(tasks[:done])
			w.unfinished[partition] = tasks[done:]
		}
	}
	return passed
}
