// Calls from the host to the plugin.

#include <stdio.h>

#include "host.h"

#define EXPORT(name) __attribute__((export_name("wasmill:plugin/handler@0.1.0#" name)))
// The host calls it once it has read the answer.
#define AFTER(name) __attribute__((export_name("cabi_post_wasmill:plugin/handler@0.1.0#" name)))

typedef struct {
    bool has_failed;
    union {
        host_list outputs;
        host_failure failure;
    };
} host_answer;

#define RETURN_FAILURE(outcome, after_ms)                                   \
    va_list arguments;                                                      \
    va_start(arguments, format);                                            \
    wm_result result = {outcome, wm_printable(format, arguments), after_ms}; \
    va_end(arguments);                                                      \
    return result

wm_result wm_permanent(const char *format, ...) { RETURN_FAILURE(WM_PERMANENT, 0); }

wm_result wm_transient(const char *format, ...) { RETURN_FAILURE(WM_TRANSIENT, 0); }

wm_result wm_retry_after(uint64_t ms, const char *format, ...) { RETURN_FAILURE(WM_TRANSIENT, ms); }

__attribute__((weak)) wm_result wasmill_init(wm_bytes settings) {
    wm_json_cursor first = {.rest = settings};
    if (!wm_json_next(&first)) return WM_OK;
    return wm_permanent("setting `%s`: unknown, as the plugin has no wasmill_init", first.name.data);
}

__attribute__((weak)) wm_result wasmill_on_timer(const char *name, wm_bytes value) {
    (void)value;
    return wm_permanent("the timer \"%s\" fired, but this plugin has no timer handler", name);
}

static host_answer *answer(wm_result result) {
    static host_answer answer;
    fflush(stdout);
    answer = (host_answer){.outputs = wm_take_outputs()};
    if (result.outcome != WM_SUCCESS) {
        answer.has_failed = true;
        answer.failure = (host_failure){
            result.outcome == WM_PERMANENT, result.reason, {result.after_ms > 0, result.after_ms}};
    }
    return &answer;
}

EXPORT("init") host_tagged *export_init(const char *settings, size_t length) {
    static host_tagged refusal;
    host_answer *answered = answer(wasmill_init((wm_bytes){settings, length}));
    refusal = (host_tagged){answered->has_failed, answered->failure.reason};
    return &refusal;
}

EXPORT("handle") host_answer *export_handle(int is_some, const char *value, size_t length) {
    return answer(wasmill_handle(is_some ? (wm_bytes){value, length} : WM_NULL));
}

EXPORT("on-timer")
host_answer *export_on_timer(const char *name, size_t name_length, const char *value, size_t length) {
    (void)name_length;
    return answer(wasmill_on_timer(name, (wm_bytes){value, length}));
}

AFTER("init") void after_init(void *answer) { (void)answer, wm_free_call_memory(); }

AFTER("handle") void after_handle(void *answer) { (void)answer, wm_free_call_memory(); }

AFTER("on-timer") void after_on_timer(void *answer) { (void)answer, wm_free_call_memory(); }
