// Bytes that grow, and are always followed by a NUL.
#ifndef TN_TEXT_H
#define TN_TEXT_H

#include <stdbool.h>
#include <stddef.h>

// Starts as all zeros. Once memory has run out, `failed` stays set and nothing more is added.
typedef struct {
    char* data;
    size_t size, capacity;
    bool failed;
} tn_text;

// Adds `size` zero bytes and returns them, or NULL.
char* tn_text_grow(tn_text* text, size_t size);
void tn_text_add(tn_text* text, const void* data, size_t size);
void tn_text_print(tn_text* text, const char* format, ...) __attribute__((format(printf, 2, 3)));
// Replaces every `old`, and says whether there was any.
bool tn_text_replace(tn_text* text, const char* old, const char* replacement);
void tn_text_free(tn_text* text);

// Whether `word` is one of the blank-separated words of `list`.
bool tn_has_word(const char* list, const char* word);
// Drops blanks at both ends, and turns each run of blanks into one space.
void tn_tidy(char* text);

#endif
