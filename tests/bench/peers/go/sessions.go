package main

import (
	"hash/maphash"
	"sync"
)

// workers run each session's tasks in order, on a goroutine that lasts while it has any.
type workers struct {
	seed   maphash.Seed
	shards []shard
	handle func(*task)
}

type shard struct {
	sync.Mutex
	sessions map[string]*session
}

type session struct {
	waiting []*task
}

func newWorkers(count int, handle func(*task)) *workers {
	shards := make([]shard, count)
	for index := range shards {
		shards[index].sessions = map[string]*session{}
	}
	return &workers{maphash.MakeSeed(), shards, handle}
}

func (w *workers) push(next *task) {
	key := next.record.Key
	home := &w.shards[maphash.Bytes(w.seed, key)%uint64(len(w.shards))]
	home.Lock()
	defer home.Unlock()
	if live := home.sessions[string(key)]; live != nil {
		live.waiting = append(live.waiting, next)
		return
	}
	name, live := string(key), &session{[]*task{next}}
	home.sessions[name] = live
	go func() {
		for tasks := home.take(name, live); tasks != nil; tasks = home.take(name, live) {
			for _, each := range tasks {
				w.handle(each)
			}
		}
	}()
}

// take ends the session if nothing waits.
func (s *shard) take(name string, live *session) []*task {
	s.Lock()
	defer s.Unlock()
	tasks := live.waiting
	live.waiting = nil
	if tasks == nil {
		delete(s.sessions, name)
	}
	return tasks
}
