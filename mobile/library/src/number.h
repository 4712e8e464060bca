// Numbers of any dtype in memory. `kind` is TN_FLOAT, TN_SIGNED or TN_UNSIGNED.
#ifndef TN_NUMBER_H
#define TN_NUMBER_H

void tn_store(int kind, int size, double value, void* place);
double tn_fetch(int kind, int size, const void* place);

// The gap between 1 and the next float of that size.
double tn_epsilon(int size);

#endif
