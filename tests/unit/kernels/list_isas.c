/* Prints each instruction set of this build, and whether the CPU has it. */
#include "kernels/isa/isa.h"

#include <stdio.h>

int main(void) {
    for (Isa isa = ISA_generic; isa < ISA_COUNT; isa++)
        printf("%s %s\n", isa_name(isa), isa_supported(isa) ? "present" : "absent");
    return 0;
}
