// Calls to the upstreams that the stage is granted.

#define _GNU_SOURCE

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "host.h"

// Enough for an API's error message, and not a whole error page.
enum { EXCERPT_BYTES = 400 };

typedef struct {
    wm_bytes name, value;
} host_pair;

typedef struct {
    bool has_failed;
    union {
        struct {
            uint16_t status;
            host_list headers;
            wm_bytes body;
        };
        host_failure failure;
    };
} host_response;

IMPORT("http", "send")
void host_send(const char *method, size_t, const char *url, size_t, const host_pair *headers, size_t,
               const char *body, size_t, host_response *response);

wm_result wm_http_send_unchecked(wm_request request, wm_response *response) {
    size_t count = request.headers.count;
    host_pair *pairs = wm_allocate(count * sizeof *pairs);
    for (size_t at = 0; at < count; at++) {
        pairs[at] = (host_pair){wm_text(request.headers.items[at].name), request.headers.items[at].value};
    }
    wm_bytes method = wm_text(request.method ? request.method : "GET"), url = wm_text(request.url);
    host_response sent;
    host_send(method.data, method.length, url.data, url.length, pairs, count, request.body.data,
              request.body.length, &sent);

    *response = (wm_response){0};
    if (sent.has_failed) {
        host_failure failure = sent.failure;
        if (failure.is_permanent) return (wm_result){WM_PERMANENT, failure.reason, 0};
        return (wm_result){WM_TRANSIENT, failure.reason, failure.after_ms.is_some ? failure.after_ms.value : 0};
    }
    pairs = sent.headers.items;
    wm_header *headers = wm_allocate(sent.headers.count * sizeof *headers);
    for (size_t at = 0; at < sent.headers.count; at++) {
        headers[at] = (wm_header){pairs[at].name.data, pairs[at].value};
    }
    *response = (wm_response){sent.status, {headers, sent.headers.count}, sent.body};
    return WM_OK;
}

wm_result wm_http_send(wm_request request, wm_response *response) {
    WM_TRY(wm_http_send_unchecked(request, response));
    return wm_http_check(response);
}

wm_bytes wm_http_header(const wm_response *response, const char *name) {
    for (size_t at = 0; at < response->headers.count; at++) {
        if (!strcasecmp(response->headers.items[at].name, name)) return response->headers.items[at].value;
    }
    return WM_NULL;
}

// 0 if it is no date.
static time_t date(wm_bytes text) {
    struct tm parts = {0};
    return text.data && strptime(text.data, "%a, %d %b %Y %H:%M:%S GMT", &parts) ? timegm(&parts) : 0;
}

// Negative if the response asks for no wait.
static double retry_after_seconds(const wm_response *response) {
    wm_bytes value = wm_http_header(response, "retry-after");
    if (!value.length) return -1;
    char *end;
    double seconds = strtod(value.data, &end);
    if (!*end) return seconds < 1e15 ? seconds : -1;
    // By the server's own clock if it says, so that a difference between clocks does not count.
    time_t until = date(value), sent = date(wm_http_header(response, "date"));
    if (!sent) sent = time(nullptr);
    return !until ? -1 : until > sent ? (double)(until - sent) : 0;
}

// On one line, after a colon.
static const char *excerpt(wm_bytes body) {
    char *text = wm_allocate(EXCERPT_BYTES + 2), *end = text;
    bool is_between_words = true;
    for (size_t at = 0; at < body.length && at < EXCERPT_BYTES; at++) {
        bool is_space = (uint8_t)body.data[at] <= ' ' || body.data[at] == 0x7f;
        if (!is_space && end == text) *end++ = ':';
        if (!is_space && is_between_words) *end++ = ' ';
        if (!is_space) *end++ = body.data[at];
        is_between_words = is_space;
    }
    *end = '\0';
    return text;
}

wm_result wm_http_check(const wm_response *response) {
    int status = response->status;
    if (status / 100 == 2) return WM_OK;
    const char *more = response->body.length > EXCERPT_BYTES ? "…" : "";
    wm_result failure = wm_permanent("HTTP %d%s%s", status, excerpt(response->body), more);
    double wait = retry_after_seconds(response);
    if (status == 401 || status == 408 || status == 425 || status == 429 || status / 100 == 5 ||
        (status == 409 && wait >= 0)) {
        failure.outcome = WM_TRANSIENT;
        failure.after_ms = wait > 0 ? (uint64_t)__builtin_ceil(wait * 1000) : 0;
    }
    return failure;
}
