/* Instruction sets. A kernel family is one source, NAME.isa.c, written on simd.h and compiled once for each
 * set. Each copy exports only a table of functions, ISA_NAME(table); ISA_TABLE declares them all. */
#ifndef KERNELS_ISA_ISA_H
#define KERNELS_ISA_ISA_H

#include <stdbool.h>

typedef enum { ISA_GENERIC, ISA_AVX2, ISA_AVX512, ISA_AVX512VNNI, ISA_COUNT } Isa;

const char *isa_name(Isa isa);
bool isa_supported(Isa isa);
Isa isa_best(void);

/* The set in use by the whole process. Packed weights depend on it, so it changes only while none exist. */
extern Isa isa_active;

#define ISA_PASTE_(name, suffix) name##_##suffix
#define ISA_PASTE(name, suffix) ISA_PASTE_(name, suffix)
#define ISA_NAME(name) ISA_PASTE(name, ISA_SUFFIX)

/* Declares the tables, and name() for the active one. */
#ifdef __x86_64__
#define ISA_TABLE(Table, name)                                     \
    extern const Table name##_generic, name##_avx2, name##_avx512; \
    static inline const Table *name(void) {                        \
        return isa_active >= ISA_AVX512 ? &name##_avx512           \
               : isa_active == ISA_AVX2 ? &name##_avx2             \
                                        : &name##_generic;         \
    }
#else
#define ISA_TABLE(Table, name)              \
    extern const Table name##_generic;      \
    static inline const Table *name(void) { \
        return &name##_generic;             \
    }
#endif

/* The calling thread's floating-point mode, for flushing denormals and restoring it afterwards. */
typedef unsigned long FloatMode;
FloatMode float_mode_get(void);
void float_mode_set(FloatMode mode);
FloatMode float_mode_with_flush(FloatMode mode, bool flush_denormals);

#endif
