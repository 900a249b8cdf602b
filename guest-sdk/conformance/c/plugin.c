// The conformance guest. ../suite.toml says what each case must do.

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "wasmill.h"

static char *greeting, *always, *model;

wm_result wasmill_init(wm_bytes settings) {
    for (wm_json_cursor at = {.rest = settings}; wm_json_next(&at);) {
        char **setting = wm_equals(at.name, "greeting") ? &greeting
                         : wm_equals(at.name, "always") ? &always
                                                        : nullptr;
        wm_bytes text = wm_json_string(at.value);
        if (!setting || !text.data) return wm_permanent("%s is no string setting", at.name.data);
        *setting = strdup(text.data);
    }
    if (!greeting) return wm_permanent("greeting is missing");
    bool is_cached = wm_cache_get("model").data;
    if (!is_cached) wm_cache_set("model", wm_text(greeting));
    model = strdup(wm_format("%s %s", is_cached ? "cached" : "built", wm_cache_get("model").data).data);
    return WM_OK;
}

static wm_result count(wm_bytes value) {
    wm_bytes stored = wm_state_get("clicks");
    wm_bytes clicks = wm_format("%d", stored.data ? atoi(stored.data) + 1 : 1);
    wm_state_set("clicks", clicks);
    wm_timer_set("idle", 10 * 60 * 1000, clicks);
    return wm_equals(value, "spam") ? wm_permanent("spam does not count") : WM_OK;
}

wm_result wasmill_on_timer(const char *name, wm_bytes value) {
    wm_emit(wm_format("{\"%s\":%s,\"clicks\":%s}", name, value.data, wm_state_get("clicks").data));
    wm_state_delete("clicks");
    return WM_OK;
}

static wm_result post(wm_bytes value) {
    wm_header headers[] = {
        {"content-type", wm_text("application/json")},
        {"idempotency-key", wm_text(wm_message_id())},
    };
    wm_response response;
    WM_TRY(wm_http_send((wm_request){"POST", "http://api/orders", {headers, 2}, value}, &response));
    wm_emit(response.body);
    return WM_OK;
}

static wm_result emit(wm_bytes value) {
    wm_emit(value);
    return WM_OK;
}

static wm_result check_json(wm_bytes value) {
    return wm_json_is_valid(value) ? WM_OK : wm_permanent("the value is not the expected JSON");
}

static wm_result greet(wm_bytes value) {
    WM_TRY(check_json(value));
    wm_bytes text = wm_format("%s, %s!", greeting, wm_json_string(wm_json_get(value, "session")).data);
    return emit(wm_json_set(value, "text", wm_json_quote(text)));
}

static wm_result text(wm_bytes value) {
    if (!value.data) return wm_permanent("the value is null");
    return wm_is_utf8(value) ? emit(value) : wm_permanent("the value is not UTF-8: %s", value.data);
}

static wm_bytes with_item(wm_bytes array, const char *item) {
    const char *comma = array.length > 2 ? "," : "";
    return wm_format("%.*s%s%s]", (int)array.length - 1, array.data, comma, wm_json_quote(wm_text(item)).data);
}

static wm_result describe(void) {
    wm_headers headers = wm_message_headers();
    wm_bytes names = wm_text("[]");
    for (size_t at = 0; at < headers.count; at++) names = with_item(names, headers.items[at].name);
    wm_origin at = wm_message_origin();
    wm_bytes origin = at.topic ? wm_format("%s/%d/%" PRId64, at.topic, at.partition, at.offset) : WM_NULL;

    wm_bytes json = wm_json_set(wm_text("{}"), "id", wm_json_quote(wm_text(wm_message_id())));
    json = wm_json_set(json, "session", wm_json_quote(wm_message_session()));
    json = wm_json_set(json, "key", wm_json_quote(wm_message_key()));
    json = wm_json_set(json, "headers", names);
    json = wm_json_set(json, "trace", wm_json_quote(wm_message_header("trace")));
    json = wm_json_set(json, "timestamp_ms", wm_format("%" PRId64, wm_message_timestamp_ms()));
    json = wm_json_set(json, "attempt", wm_format("%u", wm_message_attempt()));
    return emit(wm_json_set(json, "origin", wm_json_quote(origin)));
}

static wm_result shape(void) {
    wm_set_key(wm_emit(wm_text("a")), wm_text("other"));
    wm_set_key(wm_emit(WM_NULL), WM_NULL);
    wm_set_header(wm_emit_kept(), "trace", wm_text("new"));
    wm_header twice[] = {{"twice", wm_text("1")}, {"twice", WM_NULL}};
    wm_set_headers(wm_emit_kept(), (wm_headers){twice, 2});
    wm_set_timestamp_ms(wm_emit_kept(), 1893456000123);
    wm_set_route(wm_emit_kept(), "side");
    return WM_OK;
}

static wm_result split(wm_bytes value) {
    WM_TRY(check_json(value));
    for (wm_json_cursor at = {.rest = value}; wm_json_next(&at);) wm_emit(wm_json_string(at.value));
    return WM_OK;
}

static wm_result minutes_waited(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    return emit(wm_format("%" PRId64, (now_ms - wm_message_timestamp_ms()) / 60000));
}

static wm_result forget(void) {
    wm_state_delete("clicks");
    wm_timer_cancel("idle");
    wm_names names = wm_state_names();
    wm_bytes array = wm_text("[]");
    for (size_t at = 0; at < names.count; at++) array = with_item(array, names.items[at]);
    return emit(array);
}

static wm_result put(wm_bytes value) {
    wm_response response;
    WM_TRY(wm_http_send((wm_request){.method = "PUT", .url = "http://api/blob", .body = value}, &response));
    wm_set_header(wm_emit(response.body), "kind", wm_http_header(&response, "X-Kind"));
    return WM_OK;
}

static wm_result get(wm_bytes value) {
    wm_response response;
    WM_TRY(wm_http_send((wm_request){.url = value.data}, &response));
    return minutes_waited();
}

static wm_result unchecked(wm_bytes value) {
    wm_response response;
    WM_TRY(wm_http_send_unchecked((wm_request){.url = value.data}, &response));
    if (response.status == 409) return wm_transient("HTTP 409");
    if (response.status != 404) WM_TRY(wm_http_check(&response));
    return emit(wm_format("%d", response.status));
}

static wm_result speak(wm_bytes value) {
    for (wm_level level = WM_DEBUG; level <= WM_ERROR; level++) wm_log(level, "%s", value.data);
    printf("printed");
    return WM_OK;
}

static wm_result store(wm_bytes value) {
    wm_state_set("blob", value);
    return emit(wm_state_get("blob"));
}

static wm_result churn(wm_bytes value) {
    static int calls;
    wm_state_set("blob", value);
    wm_set_header(wm_emit(wm_state_get("blob")), "trace", wm_format("%d", ++calls));
    return WM_OK;
}

static wm_result keep(void) {
    wm_emit_kept();
    return WM_OK;
}

static wm_result explode(void) {
    assert(!"boom");
    return WM_OK;
}

wm_result wasmill_handle(wm_bytes value) {
    wm_bytes name = always ? wm_text(always) : wm_message_header("do");
    if (wm_equals(name, "greet")) return greet(value);
    if (wm_equals(name, "keep")) return keep();
    if (wm_equals(name, "drop")) return WM_OK;
    if (wm_equals(name, "copy")) return emit(value);
    if (wm_equals(name, "text")) return text(value);
    if (wm_equals(name, "model")) return emit(wm_text(model));
    if (wm_equals(name, "random")) return emit(wm_format("%u%u", arc4random(), arc4random()));
    if (wm_equals(name, "describe")) return describe();
    if (wm_equals(name, "shape")) return shape();
    if (wm_equals(name, "split")) return split(value);
    if (wm_equals(name, "explode")) return explode();
    if (wm_equals(name, "count")) return count(value);
    if (wm_equals(name, "store")) return store(value);
    if (wm_equals(name, "forget")) return forget();
    if (wm_equals(name, "post")) return post(value);
    if (wm_equals(name, "put")) return put(value);
    if (wm_equals(name, "get")) return get(value);
    if (wm_equals(name, "unchecked")) return unchecked(value);
    if (wm_equals(name, "speak")) return speak(value);
    if (wm_equals(name, "churn")) return churn(value);
    if (wm_equals(name, "flaky")) {
        int attempt = wm_message_attempt();
        return attempt < atoi(value.data) ? wm_transient("not yet") : emit(wm_format("%d", attempt));
    }
    if (wm_equals(name, "later")) {
        return wm_message_attempt() == 1 ? wm_retry_after(3600000, "come back later") : minutes_waited();
    }
    if (wm_equals(name, "sleep")) {
        usleep(atoi(value.data) * 1000);
        return keep();
    }
    return wm_permanent("there is no such case");
}
