// Package cache shares the result of costly start-up work among a stage's instances.
package cache

import "wasmill/internal/host"

// GetOrBuild is the bytes called name, which build makes only if no instance in this process has
// yet. Call it in the stage's Init; a handler may not add to the cache.
func GetOrBuild(name string, build func() ([]byte, error)) ([]byte, error) {
	if value := host.CacheGet(name); value != nil {
		return value, nil
	}
	value, err := build()
	if err == nil {
		host.CacheSet(name, value)
	}
	return value, err
}
