// The parts of the message being handled.

#include <string.h>

#include "host.h"

typedef struct {
    bool is_some;
    _Alignas(8) wm_bytes topic;
    int32_t partition;
    int64_t offset;
} host_origin;

IMPORT("message", "id") void host_id(wm_bytes *id);
IMPORT("message", "session") void host_session(host_tagged *session);
IMPORT("message", "key") void host_key(host_tagged *key);
IMPORT("message", "headers") void host_headers(host_list *headers);
IMPORT("message", "timestamp-ms") int64_t host_timestamp_ms(void);
IMPORT("message", "attempt") uint32_t host_attempt(void);
IMPORT("message", "origin") void host_find_origin(host_origin *origin);

const char *wm_message_id(void) {
    wm_bytes id;
    host_id(&id);
    return id.data;
}

wm_bytes wm_message_session(void) {
    host_tagged session;
    host_session(&session);
    return lift_optional(session);
}

wm_bytes wm_message_key(void) {
    host_tagged key;
    host_key(&key);
    return lift_optional(key);
}

wm_headers wm_message_headers(void) {
    host_list list;
    host_headers(&list);
    const host_header *given = list.items;
    wm_header *headers = wm_allocate(list.count * sizeof *headers);
    for (size_t at = 0; at < list.count; at++) {
        headers[at] = (wm_header){given[at].name.data, lift_optional(given[at].value)};
    }
    return (wm_headers){headers, list.count};
}

wm_bytes wm_message_header(const char *name) {
    wm_headers headers = wm_message_headers();
    for (size_t at = headers.count; at-- > 0;) {
        if (!strcmp(headers.items[at].name, name)) return headers.items[at].value;
    }
    return WM_NULL;
}

int64_t wm_message_timestamp_ms(void) { return host_timestamp_ms(); }

uint32_t wm_message_attempt(void) { return host_attempt(); }

wm_origin wm_message_origin(void) {
    host_origin at;
    host_find_origin(&at);
    return at.is_some ? (wm_origin){at.topic.data, at.partition, at.offset} : (wm_origin){0};
}
