#include "distance.h"

#include <stdlib.h>
#include <string.h>

#include "identity.h"

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

// About TN_DOUBLING * log2(value + 1), linear between powers of two.
static int64_t log_scale(int64_t value) {
    value = (value > 0 ? value : 0) + 1;
    const int whole = 63 - __builtin_clzll((unsigned long long)value);
    return TN_DOUBLING * whole + (TN_DOUBLING * value >> whole) - TN_DOUBLING;
}

// Returns -1 for problems that differ in a choice such as dtype.
static int64_t distance(const tn_declaration* kernel, const int32_t* a, const int32_t* b) {
    int64_t total = 0;
    for (int i = 0; i < kernel->key_count; i++) {
        if (a[i] == b[i]) continue;
        if (kernel->inputs[i].choices) return -1;
        total += kernel->inputs[i].flag ? TN_FLAG * llabs((int64_t)a[i] - b[i])
                                        : llabs(log_scale(a[i]) - log_scale(b[i]));
    }
    return total;
}

int tn_nearest(const tn_declaration* kernel, const tn_table* table, const int32_t* problem,
               tn_neighbour found[TN_NEIGHBOURS]) {
    int count = 0;
    for (int i = 0; i < table->row_count; i++) {
        const tn_neighbour next = {&table->rows[i],
                                   distance(kernel, problem, table->rows[i].problem)};
        if (next.distance < 0) continue;
        if (count == TN_NEIGHBOURS && next.distance >= found[count - 1].distance) continue;
        int at = count < TN_NEIGHBOURS ? count++ : count - 1;
        for (; at > 0 && found[at - 1].distance > next.distance; at--) found[at] = found[at - 1];
        found[at] = next;
    }
    return count;
}

static const char* last_word(const char* text) {
    const char* blank = strrchr(text, ' ');
    return blank ? blank + 1 : text;
}

// GPUs share tunings within a maker, and CPUs within a vector width, which ends their names.
static bool is_similar(const tn_model* own, const tn_model* other) {
    const bool same_kind = !strcmp(own->category, "cpu")
                               ? !strcmp(last_word(own->name), last_word(other->name))
                               : !strcmp(own->vendor, other->vendor);
    return same_kind && !strcmp(own->category, other->category) && !tn_same_model(own, other);
}

static int common_prefix(const char* a, const char* b) {
    int length = 0;
    while (a[length] && a[length] == b[length]) length++;
    return length;
}

static bool is_more_alike(const tn_model* own, const tn_model* a, const tn_model* b) {
    const bool a_shares_driver = !strcmp(own->driver_kind, a->driver_kind);
    if (a_shares_driver != !strcmp(own->driver_kind, b->driver_kind)) return a_shares_driver;
    const int lead = common_prefix(own->name, a->name) - common_prefix(own->name, b->name);
    if (lead != 0) return lead > 0;
    return llabs(own->compute_units - a->compute_units) <
           llabs(own->compute_units - b->compute_units);
}

int tn_similar_tables(const tn_declaration* kernel, const tn_model* own,
                      const tn_table* found[TN_MAX_TABLES]) {
    int count = 0;
    for (int i = 0; i < kernel->table_count; i++) {
        const tn_table* next = &kernel->tables[i];
        if (!is_similar(own, &next->model)) continue;
        int at = count++;
        for (; at > 0 && is_more_alike(own, &next->model, &found[at - 1]->model); at--) {
            found[at] = found[at - 1];
        }
        found[at] = next;
    }
    return count;
}

int64_t tn_score(const tn_ranked* ranked, int64_t wanted_cost, int64_t measured_cost,
                 int64_t distance) {
    if (wanted_cost == 0 || measured_cost == 0) return INT64_MAX;
    while (wanted_cost >= 1 << 23 || measured_cost >= 1 << 23) {
        wanted_cost >>= 1;
        measured_cost >>= 1;
    }
    const int64_t total = smaller(ranked->time_ns, INT64_C(1) << 39);
    const int64_t on_device = ranked->device_time_ns;
    const int64_t working = 0 < on_device && on_device < total ? on_device : total;
    const int64_t scaled = working * wanted_cost / (measured_cost > 0 ? measured_cost : 1);
    const int64_t launching =
        smaller(TN_OVERLAPPED * (total - working), total - working / TN_OVERLAPPED);
    const int64_t shorter = smaller(launching, scaled), longer = launching + scaled - shorter;
    return smaller(longer + shorter / TN_OVERLAPPED, INT64_C(1) << 46) *
           (TN_TRUST + smaller(distance, 1 << 15));
}

tn_request tn_row_request(const tn_declaration* kernel, const tn_row* row) {
    tn_request request = {.kernel = kernel};
    for (int i = 0; i < kernel->input_count; i++) {
        request.inputs[i] = i < kernel->key_count ? row->problem[i] : TN_UNSET;
    }
    return request;
}
