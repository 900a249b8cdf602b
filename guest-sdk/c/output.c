// What a call emits.

#include <string.h>

#include "host.h"

enum { FIELD_KEEP, FIELD_NULL, FIELD_BYTES };

typedef struct {
    host_tagged value, key;
    struct {
        bool is_some;
        host_list list;
    } headers;
    host_optional_u64 timestamp_ms;
    host_tagged route;
} host_output;

struct wm_output {
    host_output record;
    wm_output *earlier;
};

static wm_output *latest;
static size_t emitted;

static host_tagged field(wm_bytes bytes) {
    return (host_tagged){bytes.data ? FIELD_BYTES : FIELD_NULL, wm_copy(bytes)};
}

static host_header lower_header(wm_header header) {
    return (host_header){wm_copy(wm_text(header.name)),
                         {header.value.data != nullptr, wm_copy(header.value)}};
}

wm_output *wm_emit_kept(void) {
    wm_output *output = wm_allocate(sizeof *output);
    *output = (wm_output){.earlier = latest};
    emitted++;
    return latest = output;
}

wm_output *wm_emit(wm_bytes value) {
    wm_output *output = wm_emit_kept();
    output->record.value = field(value);
    return output;
}

void wm_set_route(wm_output *output, const char *route) {
    output->record.route = (host_tagged){route != nullptr, wm_copy(wm_text(route))};
}

void wm_set_key(wm_output *output, wm_bytes key) { output->record.key = field(key); }

void wm_set_headers(wm_output *output, wm_headers headers) {
    host_header *lowered = wm_allocate(headers.count * sizeof *lowered);
    for (size_t at = 0; at < headers.count; at++) lowered[at] = lower_header(headers.items[at]);
    output->record.headers.is_some = true;
    output->record.headers.list = (host_list){lowered, headers.count};
}

void wm_set_header(wm_output *output, const char *name, wm_bytes value) {
    if (!output->record.headers.is_some) wm_set_headers(output, wm_message_headers());
    host_list *list = &output->record.headers.list;
    host_header *old = list->items, *kept = wm_allocate((list->count + 1) * sizeof *kept);
    size_t count = 0;
    for (size_t at = 0; at < list->count; at++) {
        if (!wm_equals(old[at].name, name)) kept[count++] = old[at];
    }
    kept[count++] = lower_header((wm_header){name, value});
    *list = (host_list){kept, count};
}

void wm_set_timestamp_ms(wm_output *output, int64_t ms) {
    output->record.timestamp_ms = (host_optional_u64){true, (uint64_t)ms};
}

host_list wm_take_outputs(void) {
    host_output *records = wm_allocate(emitted * sizeof *records);
    host_list list = {records, emitted};
    for (; latest; latest = latest->earlier) records[--emitted] = latest->record;
    return list;
}
