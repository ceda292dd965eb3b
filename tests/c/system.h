/* The parts of csrc/system that call no system. Each returns whether all was right. */
#ifndef SYSTEM_H
#define SYSTEM_H

#include <stdbool.h>

/* On made-up computers with several processor groups. */
bool finds_the_usable_cpus(void);
bool spreads_workers_over_groups(void);
/* Against glibc's fma, which is right. */
bool software_fma_rounds_once(void);

#endif
