// The memory of a call, and the text that is made in it.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "host.h"

typedef struct block {
    struct block *next;
    _Alignas(max_align_t) char bytes[];
} block;

static block *blocks;

void *wm_allocate(size_t size) {
    block *made = size < SIZE_MAX - sizeof(block) ? malloc(sizeof(block) + size + 1) : nullptr;
    if (!made) abort();
    made->next = blocks;
    made->bytes[size] = '\0';
    blocks = made;
    return made->bytes;
}

void wm_free_call_memory(void) {
    while (blocks) {
        block *next = blocks->next;
        free(blocks);
        blocks = next;
    }
}

// Strings are UTF-8 on both sides, so the host never asks for a block to be resized.
__attribute__((export_name("cabi_realloc"))) void *allocate_for_host(void *old, size_t old_size,
                                                                     size_t align, size_t size) {
    (void)old, (void)old_size, (void)align;
    return wm_allocate(size);
}

// The WASI adapter allocates on its first use, and keeps that memory for good.
__attribute__((constructor(101))) static void let_the_adapter_allocate(void) {
    time(nullptr);
    blocks = nullptr;
}

wm_bytes wm_text(const char *text) { return (wm_bytes){text, text ? strlen(text) : 0}; }

wm_bytes wm_copy(wm_bytes bytes) {
    if (!bytes.data) return WM_NULL;
    return (wm_bytes){memcpy(wm_allocate(bytes.length), bytes.data, bytes.length), bytes.length};
}

bool wm_equals(wm_bytes bytes, const char *text) {
    return bytes.data && bytes.length == strlen(text) && !memcmp(bytes.data, text, bytes.length);
}

static wm_bytes formatted(const char *format, va_list arguments) {
    enum { USUAL_LENGTH = 256 };
    va_list again;
    va_copy(again, arguments);
    char *text = wm_allocate(USUAL_LENGTH);
    int length = vsnprintf(text, USUAL_LENGTH + 1, format, arguments);
    if (length < 0) abort();
    if (length > USUAL_LENGTH) vsnprintf(text = wm_allocate(length), length + 1, format, again);
    va_end(again);
    return (wm_bytes){text, length};
}

wm_bytes wm_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    wm_bytes text = formatted(format, arguments);
    va_end(arguments);
    return text;
}

// The length of the longest start that is UTF-8.
static size_t valid_length(wm_bytes bytes) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *data = (const uint8_t *)bytes.data;
    size_t at = 0;
    while (at < bytes.length) {
        if (data[at] < 0x80) {
            at++;
            continue;
        }
        size_t size = __builtin_clz(~((uint32_t)data[at] << 24));
        if (size < 2 || size > 4 || size > bytes.length - at) break;
        uint32_t point = data[at] & (0x7f >> size);
        for (size_t next = at + 1; next < at + size; next++) {
            if ((data[next] & 0xc0) != 0x80) return at;
            point = point << 6 | (data[next] & 0x3f);
        }
        if (point < smallest[size] || point > 0x10ffff || (point & 0xfffff800) == 0xd800) break;
        at += size;
    }
    return at;
}

bool wm_is_utf8(wm_bytes bytes) { return bytes.data && valid_length(bytes) == bytes.length; }

wm_bytes wm_printable(const char *format, va_list arguments) {
    wm_bytes text = formatted(format, arguments);
    char *own = (char *)text.data;
    size_t at = 0;
    while ((at += valid_length((wm_bytes){own + at, text.length - at})) < text.length) own[at] = '?';
    return text;
}
