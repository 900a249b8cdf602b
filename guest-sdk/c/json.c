// Reads and edits JSON as text, with no tree.

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "host.h"

enum { MAX_DEPTH = 128 };

// Each of these moves `rest` past what it recognises, and says whether it did.

static bool take_if(wm_bytes *rest, bool is_wanted) {
    if (is_wanted) rest->data++, rest->length--;
    return is_wanted;
}

static bool take_one_of(wm_bytes *rest, const char *wanted) {
    return take_if(rest, rest->length && *rest->data && strchr(wanted, *rest->data));
}

static void skip_space(wm_bytes *rest) {
    while (rest->length && *rest->data <= ' ' && take_one_of(rest, " \t\r\n")) {}
}

static bool take_mark(wm_bytes *rest, char mark) {
    skip_space(rest);
    return take_if(rest, rest->length && *rest->data == mark);
}

static bool take_word(wm_bytes *rest, const char *word) {
    size_t length = strlen(word);
    if (rest->length < length || memcmp(rest->data, word, length)) return false;
    rest->data += length, rest->length -= length;
    return true;
}

static bool take_digits(wm_bytes *rest) {
    size_t before = rest->length;
    while (take_if(rest, rest->length && isdigit(*rest->data))) {}
    return rest->length < before;
}

static bool take_number(wm_bytes *rest) {
    take_one_of(rest, "-");
    if (!take_one_of(rest, "0") && !take_digits(rest)) return false;
    if (take_one_of(rest, ".") && !take_digits(rest)) return false;
    if (!take_one_of(rest, "eE")) return true;
    take_one_of(rest, "+-");
    return take_digits(rest);
}

static bool take_hex(wm_bytes *rest, uint32_t *unit) {
    *unit = 0;
    for (int digits = 0; digits < 4; digits++) {
        if (!take_if(rest, rest->length && isxdigit(*rest->data))) return false;
        char digit = rest->data[-1];
        *unit = *unit << 4 | (isdigit(digit) ? digit - '0' : tolower(digit) - 'a' + 10);
    }
    return true;
}

static bool take_string(wm_bytes *rest) {
    if (!take_mark(rest, '"')) return false;
    while (take_if(rest, rest->length && (uint8_t)*rest->data >= ' ')) {
        uint32_t unit;
        if (rest->data[-1] == '"') return true;
        if (rest->data[-1] != '\\' || take_one_of(rest, "\"\\/bfnrt")) continue;
        if (!take_one_of(rest, "u") || !take_hex(rest, &unit)) break;
    }
    return false;
}

static bool take_value(wm_bytes *rest, int depth) {
    bool is_object = take_mark(rest, '{');
    if (!is_object && !take_mark(rest, '[')) {
        if (rest->length && *rest->data == '"') return take_string(rest);
        return take_word(rest, "true") || take_word(rest, "false") || take_word(rest, "null") ||
               take_number(rest);
    }
    char close = is_object ? '}' : ']';
    if (take_mark(rest, close)) return true;
    do {
        if (is_object && !(take_string(rest) && take_mark(rest, ':'))) return false;
        if (depth == MAX_DEPTH || !take_value(rest, depth + 1)) return false;
    } while (take_mark(rest, ','));
    return take_mark(rest, close);
}

// The text of the next value, or null.
static wm_bytes take_raw(wm_bytes *rest) {
    skip_space(rest);
    const char *start = rest->data;
    return take_value(rest, 0) ? (wm_bytes){start, rest->data - start} : WM_NULL;
}

bool wm_json_is_valid(wm_bytes json) {
    if (!wm_is_utf8(json) || !take_value(&json, 0)) return false;
    skip_space(&json);
    return !json.length;
}

bool wm_json_next(wm_json_cursor *cursor) {
    wm_bytes *rest = &cursor->rest;
    bool is_first = !cursor->value.data;
    bool in_object = is_first ? take_mark(rest, '{') : cursor->name.data != nullptr;
    if (!(is_first && in_object) && !take_mark(rest, is_first ? '[' : ',')) return false;
    if (in_object) {
        cursor->name = wm_json_string(take_raw(rest));
        if (!cursor->name.data || !take_mark(rest, ':')) return false;
    }
    cursor->value = take_raw(rest);
    return cursor->value.data != nullptr;
}

// Of two members with one name the last counts, as in most parsers.
wm_bytes wm_json_get(wm_bytes object, const char *name) {
    wm_bytes found = WM_NULL;
    for (wm_json_cursor at = {.rest = object}; wm_json_next(&at);) {
        if (wm_equals(at.name, name)) found = at.value;
    }
    return found;
}

static char *write_utf8(char *end, uint32_t point) {
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *end++ = more ? (0xff80 >> more) | point >> 6 * more : point;
    while (more--) *end++ = 0x80 | (point >> 6 * more & 0x3f);
    return end;
}

// After `\u`. Half of a surrogate pair has no UTF-8, and becomes U+FFFD.
static uint32_t take_code_point(wm_bytes *rest) {
    uint32_t high, low;
    take_hex(rest, &high);
    if ((high & 0xf800) != 0xd800) return high;
    wm_bytes after = *rest;
    if (high >= 0xdc00 || !take_word(&after, "\\u") || !take_hex(&after, &low) || (low & 0xfc00) != 0xdc00) {
        return 0xfffd;
    }
    *rest = after;
    return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

wm_bytes wm_json_string(wm_bytes json) {
    static const char escapes[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    wm_bytes raw = take_raw(&json);
    if (!raw.data || *raw.data != '"') return WM_NULL;
    wm_bytes rest = {raw.data + 1, raw.length - 2};
    char *text = wm_allocate(rest.length), *end = text;
    while (take_if(&rest, rest.length)) {
        if (rest.data[-1] != '\\') {
            *end++ = rest.data[-1];
        } else if (take_one_of(&rest, escapes)) {
            *end++ = meanings[strchr(escapes, rest.data[-1]) - escapes];
        } else if (take_one_of(&rest, "u")) {
            end = write_utf8(end, take_code_point(&rest));
        }
    }
    *end = '\0';
    return (wm_bytes){text, end - text};
}

wm_bytes wm_json_quote(wm_bytes text) {
    if (!text.data) return wm_text("null");
    size_t length = 2;
    for (size_t at = 0; at < text.length; at++) {
        uint8_t byte = text.data[at];
        length += byte < ' ' ? 6 : byte == '"' || byte == '\\' ? 2 : 1;
    }
    char *json = wm_allocate(length), *end = json;
    *end++ = '"';
    for (size_t at = 0; at < text.length; at++) {
        uint8_t byte = text.data[at];
        if (byte == '"' || byte == '\\') *end++ = '\\';
        if (byte < ' ') end += sprintf(end, "\\u%04x", byte);
        else *end++ = byte;
    }
    *end = '"';
    return (wm_bytes){json, length};
}

// `text`, with `new` in the place of its part `old`.
static wm_bytes splice(wm_bytes text, wm_bytes old, wm_bytes new) {
    size_t before = old.data - text.data, after = text.length - before - old.length;
    char *spliced = wm_allocate(before + new.length + after);
    memcpy(spliced, text.data, before);
    memcpy(spliced + before, new.data, new.length);
    memcpy(spliced + before + new.length, old.data + old.length, after);
    return (wm_bytes){spliced, before + new.length + after};
}

wm_bytes wm_json_set(wm_bytes object, const char *name, wm_bytes value) {
    if (!value.data) value = wm_text("null");
    wm_bytes old = wm_json_get(object, name), rest = object;
    if (old.data) return splice(object, old, value);
    if (!take_mark(&rest, '{')) return WM_NULL;
    wm_bytes start = {rest.data, 0};
    const char *comma = take_mark(&rest, '}') ? "" : ",";
    const char *quoted = wm_json_quote(wm_text(name)).data;
    return splice(object, start, wm_format("%s:%.*s%s", quoted, (int)value.length, value.data, comma));
}
