// Write wasmill stages in C.
//
// A plugin defines wasmill_handle, and if it needs them wasmill_init and wasmill_on_timer.
// All memory that the SDK hands out is freed when that function returns, and all that you hand
// the SDK is copied or used at once. To keep something from wasmill_init, copy it with strdup.

#ifndef WASMILL_H
#define WASMILL_H

#include <stddef.h>
#include <stdint.h>

#define WM_PRINTF(at) __attribute__((format(printf, at, at + 1)))

// Bytes

// data is nullptr for null, which differs from empty. What the SDK returns is followed by a NUL byte,
// so data is also a C string; only the raw text from wm_json_get and wm_json_next is not.
typedef struct {
    const char *data;
    size_t length;
} wm_bytes;

#define WM_NULL ((wm_bytes){nullptr, 0})

// The bytes of a C string, or null for nullptr.
wm_bytes wm_text(const char *text);
wm_bytes wm_format(const char *format, ...) WM_PRINTF(1);
bool wm_equals(wm_bytes bytes, const char *text);
bool wm_is_utf8(wm_bytes bytes);
// Memory until the call ends. It never returns nullptr.
void *wm_allocate(size_t size);

// Results

typedef enum { WM_SUCCESS, WM_TRANSIENT, WM_PERMANENT } wm_outcome;

typedef struct {
    wm_outcome outcome;
    wm_bytes reason;
    uint64_t after_ms;
} wm_result;

#define WM_OK ((wm_result){WM_SUCCESS, WM_NULL, 0})

// Dead-lettered at once.
wm_result wm_permanent(const char *format, ...) WM_PRINTF(1);
// Retried in place, while the session's later messages wait.
wm_result wm_transient(const char *format, ...) WM_PRINTF(1);
// The same, and the next attempt waits at least that long.
wm_result wm_retry_after(uint64_t ms, const char *format, ...) WM_PRINTF(2);

// Returns from the calling function if the result is a failure.
#define WM_TRY(result)                                       \
    do {                                                     \
        wm_result wm_tried = (result);                       \
        if (wm_tried.outcome != WM_SUCCESS) return wm_tried; \
    } while (0)

// What a plugin defines

// Runs once per instance, with the stage's settings as a JSON object. Without it, any are refused.
wm_result wasmill_init(wm_bytes settings);
// Emitting nothing filters the message out. A failure discards outputs, state and timers.
wm_result wasmill_handle(wm_bytes value);
wm_result wasmill_on_timer(const char *name, wm_bytes value);

// The message being handled

typedef struct {
    const char *name;
    wm_bytes value;
} wm_header;

typedef struct {
    const wm_header *items;
    size_t count;
} wm_headers;

typedef struct {
    // nullptr in a chain that a timer began.
    const char *topic;
    int32_t partition;
    int64_t offset;
} wm_origin;

// An idempotency key, the same on every attempt and replay.
const char *wm_message_id(void);
wm_bytes wm_message_session(void);
wm_bytes wm_message_key(void);
wm_headers wm_message_headers(void);
// The value of the last header of that name, or null.
wm_bytes wm_message_header(const char *name);
int64_t wm_message_timestamp_ms(void);
// From 1.
uint32_t wm_message_attempt(void);
wm_origin wm_message_origin(void);

// Outputs. Each has the message's key and headers, and goes on down the chain, unless changed.

typedef struct wm_output wm_output;

wm_output *wm_emit(wm_bytes value);
// The message's own value, which is not copied.
wm_output *wm_emit_kept(void);
// One of the stage's configured routes, past the rest of the chain.
void wm_set_route(wm_output *output, const char *route);
void wm_set_key(wm_output *output, wm_bytes key);
// Replaces any header of that name, and keeps the others.
void wm_set_header(wm_output *output, const char *name, wm_bytes value);
// Replaces all headers.
void wm_set_headers(wm_output *output, wm_headers headers);
void wm_set_timestamp_ms(wm_output *output, int64_t ms);

// State and timers of this stage and session. Changes stand only if the call succeeds.

typedef struct {
    const char **items;
    size_t count;
} wm_names;

// Null if there is none.
wm_bytes wm_state_get(const char *name);
void wm_state_set(const char *name, wm_bytes value);
void wm_state_delete(const char *name);
wm_names wm_state_names(void);
// Replaces a pending timer of that name.
void wm_timer_set(const char *name, uint64_t delay_ms, wm_bytes value);
void wm_timer_cancel(const char *name);

// What a stage's instances share, so that costly work in wasmill_init is done once

wm_bytes wm_cache_get(const char *name);
// Only wasmill_init may call it.
void wm_cache_set(const char *name, wm_bytes value);

// The log. What a plugin prints goes there too, at the level info.

typedef enum { WM_DEBUG, WM_INFO, WM_WARN, WM_ERROR } wm_level;

void wm_log(wm_level level, const char *format, ...) WM_PRINTF(2);

// HTTP. http://NAME/path addresses the upstream called NAME.

typedef struct {
    // nullptr is GET.
    const char *method;
    const char *url;
    wm_headers headers;
    wm_bytes body;
} wm_request;

typedef struct {
    int status;
    wm_headers headers;
    wm_bytes body;
} wm_response;

// A status other than 2xx is the failure that wm_http_check gives.
wm_result wm_http_send(wm_request request, wm_response *response);
// Any status is a success. A network fault is transient, and a URL that is not granted permanent.
wm_result wm_http_send_unchecked(wm_request request, wm_response *response);
// 408, 425, 429 and 5xx are transient, and wait for Retry-After. So is 401, since keys get rotated,
// and a 409 that has Retry-After. Other statuses but 2xx are permanent.
wm_result wm_http_check(const wm_response *response);
// The value of the first header of that name, in any case, or null.
wm_bytes wm_http_header(const wm_response *response, const char *name);

// Enough JSON for settings and small edits. For more, put a library's .c files beside the plugin's.

typedef struct {
    wm_bytes rest;
    // Of the member or item that wm_json_next found. An item's name is null.
    wm_bytes name;
    wm_bytes value;
} wm_json_cursor;

// Whether it is one JSON value, nested at most 128 deep.
bool wm_json_is_valid(wm_bytes json);
// Steps through an object or an array: wm_json_cursor at = {.rest = json}; while (wm_json_next(&at))
bool wm_json_next(wm_json_cursor *cursor);
// The raw text of an object's member, or null.
wm_bytes wm_json_get(wm_bytes object, const char *name);
// The text that a JSON string stands for, or null for anything else.
wm_bytes wm_json_string(wm_bytes json);
// The text as a JSON string, with its quotes. Null becomes null.
wm_bytes wm_json_quote(wm_bytes text);
// A copy of an object in which that member is the raw JSON value.
wm_bytes wm_json_set(wm_bytes object, const char *name, wm_bytes value);

#endif
