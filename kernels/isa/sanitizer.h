/* Lets AddressSanitizer see what it would miss, such as an overrun from one item of an arena to the next. */
#ifndef KERNELS_ISA_SANITIZER_H
#define KERNELS_ISA_SANITIZER_H

#if defined(__SANITIZE_ADDRESS__)
#define ADDRESS_SANITIZER 1
#elif defined(__has_feature)
#define ADDRESS_SANITIZER __has_feature(address_sanitizer)
#else
#define ADDRESS_SANITIZER 0
#endif

#if ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#define GUARD_BYTES(bytes) (bytes)
#define POISON(memory, bytes) __asan_poison_memory_region(memory, bytes)
#define UNPOISON(memory, bytes) __asan_unpoison_memory_region(memory, bytes)
#else
#define GUARD_BYTES(bytes) 0
#define POISON(memory, bytes) ((void)0)
#define UNPOISON(memory, bytes) ((void)0)
#endif

#endif
