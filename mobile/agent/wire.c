#include "wire.h"

#include <stdlib.h>
#include <string.h>

enum { HEAD_BYTES = 9, MAX_DEPTH = 8, MAX_ITEMS = 1 << 20 };

static bool read_nested(FILE* stream, value* result, int depth) {
    unsigned char head[HEAD_BYTES];
    if (fread(head, sizeof head, 1, stream) != 1) return false;
    uint64_t number = 0;
    for (int i = 8; i > 0; i--) number = number << 8 | head[i];
    *result = (value){.tag = (char)head[0], .number = (int64_t)number};
    if (result->tag == 'i') return true;
    if (result->tag == 'b' && number < SIZE_MAX / 2) {
        result->bytes = calloc((size_t)number + 1, 1);
        return result->bytes && fread(result->bytes, 1, (size_t)number, stream) == number;
    }
    if (result->tag != 'l' || number > MAX_ITEMS || depth == 0) return false;
    if (!(result->items = calloc((size_t)number + 1, sizeof(value)))) return false;
    for (size_t i = 0; i < number; i++) {
        if (!read_nested(stream, &result->items[i], depth - 1)) return false;
    }
    return true;
}

bool read_value(FILE* stream, value* result) {
    *result = (value){0};
    if (read_nested(stream, result, MAX_DEPTH)) return true;
    free_value(result);
    return false;
}

void free_value(value* held) {
    for (int64_t i = 0; held->items && i < held->number; i++) free_value(&held->items[i]);
    free(held->items);
    free(held->bytes);
}

bool values_match(const value* values, int64_t count, const char* pattern) {
    if (count != (int64_t)strlen(pattern)) return false;
    for (int64_t i = 0; i < count; i++) {
        if (values[i].tag != (pattern[i] == 'I' ? 'l' : pattern[i])) return false;
        for (int64_t j = 0; pattern[i] == 'I' && j < values[i].number; j++) {
            if (values[i].items[j].tag != 'i') return false;
        }
    }
    return true;
}

static void put_head(tn_text* out, char tag, int64_t number) {
    unsigned char head[HEAD_BYTES] = {(unsigned char)tag};
    for (int i = 0; i < 8; i++) head[1 + i] = (unsigned char)((uint64_t)number >> 8 * i);
    tn_text_add(out, head, sizeof head);
}

void put_integer(tn_text* out, int64_t number) {
    put_head(out, 'i', number);
}

void put_list(tn_text* out, int64_t count) {
    put_head(out, 'l', count);
}

void put_bytes(tn_text* out, const void* data, size_t size) {
    put_head(out, 'b', (int64_t)size);
    tn_text_add(out, data, size);
}

void put_string(tn_text* out, const char* text) {
    put_bytes(out, text, strlen(text));
}
