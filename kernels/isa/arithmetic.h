/* Size arithmetic shared by the kernels and the engine. Arguments may be evaluated twice. */
#ifndef KERNELS_ISA_ARITHMETIC_H
#define KERNELS_ISA_ARITHMETIC_H

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(x, low, high) MIN(MAX(x, low), high)
#define CEIL_DIV(a, b) (((a) + (b)-1) / (b))
#define ROUND_UP(a, multiple) (CEIL_DIV(a, multiple) * (multiple))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#endif
