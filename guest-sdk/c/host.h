// ../wit/plugin.wit in the component model's canonical ABI, and what the SDK's files share.
// On wasm32, C lays these structs out as the ABI does, and a wm_bytes is a list or a string.

#ifndef WASMILL_HOST_H
#define WASMILL_HOST_H

#include <stdarg.h>

#include "wasmill.h"

#define IMPORT(interface, name) \
    __attribute__((import_module("wasmill:plugin/" interface "@0.1.0"), import_name(name)))

typedef struct {
    void *items;
    size_t count;
} host_list;

// An option of bytes, or an output's field.
typedef struct {
    uint8_t tag;
    wm_bytes bytes;
} host_tagged;

typedef struct {
    bool is_some;
    uint64_t value;
} host_optional_u64;

typedef struct {
    wm_bytes name;
    host_tagged value;
} host_header;

typedef struct {
    bool is_permanent;
    _Alignas(8) wm_bytes reason;
    host_optional_u64 after_ms;
} host_failure;

static inline wm_bytes lift_optional(host_tagged option) {
    return option.tag ? option.bytes : WM_NULL;
}

wm_bytes wm_copy(wm_bytes bytes);
// Text that the host will take: each byte that is not UTF-8 becomes a question mark.
wm_bytes wm_printable(const char *format, va_list arguments);
void wm_free_call_memory(void);
// Hands over what the call emitted, as a list of outputs.
host_list wm_take_outputs(void);

#endif
