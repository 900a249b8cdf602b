// State, timers, the cache and the log.

#include <string.h>

#include "host.h"

IMPORT("state", "get") void host_state_get(const char *, size_t, host_tagged *);
IMPORT("state", "set") void host_state_set(const char *, size_t, const char *, size_t);
IMPORT("state", "delete") void host_state_delete(const char *, size_t);
IMPORT("state", "names") void host_state_names(host_list *);
IMPORT("timers", "set") void host_timer_set(const char *, size_t, uint64_t, const char *, size_t);
IMPORT("timers", "cancel") void host_timer_cancel(const char *, size_t);
IMPORT("cache", "get") void host_cache_get(const char *, size_t, host_tagged *);
IMPORT("cache", "set") void host_cache_set(const char *, size_t, const char *, size_t);
IMPORT("log", "write") void host_log(wm_level, const char *, size_t);

wm_bytes wm_state_get(const char *name) {
    host_tagged value;
    host_state_get(name, strlen(name), &value);
    return lift_optional(value);
}

void wm_state_set(const char *name, wm_bytes value) {
    host_state_set(name, strlen(name), value.data, value.length);
}

void wm_state_delete(const char *name) { host_state_delete(name, strlen(name)); }

wm_names wm_state_names(void) {
    host_list list;
    host_state_names(&list);
    const wm_bytes *given = list.items;
    const char **names = wm_allocate(list.count * sizeof *names);
    for (size_t at = 0; at < list.count; at++) names[at] = given[at].data;
    return (wm_names){names, list.count};
}

void wm_timer_set(const char *name, uint64_t delay_ms, wm_bytes value) {
    host_timer_set(name, strlen(name), delay_ms, value.data, value.length);
}

void wm_timer_cancel(const char *name) { host_timer_cancel(name, strlen(name)); }

wm_bytes wm_cache_get(const char *name) {
    host_tagged value;
    host_cache_get(name, strlen(name), &value);
    return lift_optional(value);
}

void wm_cache_set(const char *name, wm_bytes value) {
    host_cache_set(name, strlen(name), value.data, value.length);
}

void wm_log(wm_level level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    wm_bytes text = wm_printable(format, arguments);
    va_end(arguments);
    host_log(level, text.data, text.length);
}
