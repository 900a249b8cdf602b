#include <string.h>

#include "wasmill.h"

static char *greeting;

wm_result wasmill_init(wm_bytes settings) {
    wm_bytes given = wm_json_string(wm_json_get(settings, "greeting"));
    if (!given.data) return wm_permanent("greeting must be a string");
    greeting = strdup(given.data);
    return WM_OK;
}

wm_result wasmill_handle(wm_bytes value) {
    wm_bytes name = wm_json_string(wm_json_get(value, "session"));
    if (!name.data) return wm_permanent("it has no session");
    wm_bytes text = wm_format("%s, %s!", greeting, name.data);
    wm_emit(wm_json_set(value, "text", wm_json_quote(text)));
    return WM_OK;
}
