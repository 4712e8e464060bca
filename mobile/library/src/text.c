#include "text.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char* tn_text_grow(tn_text* text, size_t size) {
    if (size >= SIZE_MAX / 2 - text->size) text->failed = true;
    if (text->failed) return NULL;
    if (text->size + size >= text->capacity) {
        const size_t capacity = 2 * text->size + size + 64;
        char* data = realloc(text->data, capacity);
        text->failed = !data;
        if (!data) return NULL;
        text->data = data;
        text->capacity = capacity;
    }
    char* added = memset(text->data + text->size, 0, size + 1);
    text->size += size;
    return added;
}

void tn_text_add(tn_text* text, const void* data, size_t size) {
    char* added = tn_text_grow(text, size);
    if (added && size) memcpy(added, data, size);
}

void tn_text_print(tn_text* text, const char* format, ...) {
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    char* added = tn_text_grow(text, size);
    if (added) vsnprintf(added, size + 1, format, again);
    va_end(again);
    va_end(arguments);
}

bool tn_text_replace(tn_text* text, const char* old, const char* replacement) {
    const size_t length = strlen(old);
    tn_text result = {.failed = text->failed};
    size_t copied = 0;
    for (size_t at = 0; length && at + length <= text->size; at++) {
        if (at < copied || memcmp(text->data + at, old, length) != 0) continue;
        tn_text_add(&result, text->data + copied, at - copied);
        tn_text_add(&result, replacement, strlen(replacement));
        copied = at + length;
    }
    if (copied == 0) return false;
    tn_text_add(&result, text->data + copied, text->size - copied);
    free(text->data);
    *text = result;
    return true;
}

void tn_text_free(tn_text* text) {
    free(text->data);
    *text = (tn_text){0};
}

bool tn_has_word(const char* list, const char* word) {
    const size_t length = strlen(word);
    for (const char* at = list; length && (at = strstr(at, word)); at++) {
        if ((at == list || at[-1] == ' ') && (at[length] == ' ' || !at[length])) return true;
    }
    return false;
}

void tn_tidy(char* text) {
    char* end = text;
    for (const char* at = text; *at; at++) {
        if (!strchr(" \t\n\r\f\v", *at)) {
            *end++ = *at;
        } else if (end > text && end[-1] != ' ') {
            *end++ = ' ';
        }
    }
    if (end > text && end[-1] == ' ') end--;
    *end = '\0';
}
